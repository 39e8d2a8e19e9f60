package spanfuzz.agent.bytecode;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.AnnotationNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FrameNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.IntInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;

/**
 * The edits that probes and hooks both make to a method.
 *
 * <p>Stack map frames are patched, never computed: computing them loads classes, which a transformer must not do.
 */
public final class Code {
    /** In the order of ASM's sorts of type. */
    private static final List<String> BOXES =
            Arrays.asList("Void", "Boolean", "Character", "Byte", "Short", "Integer", "Float", "Long", "Double");

    private Code() {
    }

    public static ClassNode read(byte[] bytes) {
        ClassNode type = new ClassNode();
        new ClassReader(bytes).accept(type, ClassReader.EXPAND_FRAMES);
        return type;
    }

    public static byte[] write(ClassNode type) {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        type.accept(writer);
        return writer.toByteArray();
    }

    /** Adds a local of the given class, which the caller must set before the method's first instruction. */
    public static int addLocal(MethodNode method, String type) {
        int slot = method.maxLocals++;
        for (AbstractInsnNode node : method.instructions) {
            if (node instanceof FrameNode) {
                FrameNode frame = (FrameNode) node;
                frame.local = withLocal(frame.local, slot, type);
            }
        }
        return slot;
    }

    /** A frame's locals, padded up to the slot, and then the type. */
    public static List<Object> withLocal(List<Object> locals, int slot, String type) {
        List<Object> extended = new ArrayList<>(locals);
        int used = 0;
        for (Object local : locals) {
            used += Opcodes.LONG.equals(local) || Opcodes.DOUBLE.equals(local) ? 2 : 1;
        }
        for (; used < slot; used++) {
            extended.add(Opcodes.TOP);
        }
        extended.add(type);
        return extended;
    }

    /** The locals on entry. Other agents that rewrite the method after us expect them in every frame. */
    public static List<Object> parameters(ClassNode owner, MethodNode target) {
        List<Object> locals = new ArrayList<>();
        if ((target.access & Opcodes.ACC_STATIC) == 0) {
            locals.add(owner.name);
        }
        for (Type argument : Type.getArgumentTypes(target.desc)) {
            locals.add(frameType(argument));
        }
        return locals;
    }

    private static Object frameType(Type type) {
        switch (type.getSort()) {
            case Type.OBJECT:
            case Type.ARRAY:
                return type.getInternalName();
            case Type.LONG:
                return Opcodes.LONG;
            case Type.FLOAT:
                return Opcodes.FLOAT;
            case Type.DOUBLE:
                return Opcodes.DOUBLE;
            default:
                return Opcodes.INTEGER;
        }
    }

    public static FrameNode frame(List<Object> locals, List<Object> stack) {
        return new FrameNode(Opcodes.F_NEW, locals.size(), locals.toArray(), stack.size(), stack.toArray());
    }

    /** Pushes a number that is not negative. */
    public static AbstractInsnNode push(int value) {
        if (value <= 5) {
            return new InsnNode(Opcodes.ICONST_0 + value);
        }
        return value <= Short.MAX_VALUE ? new IntInsnNode(Opcodes.SIPUSH, value) : new LdcInsnNode(value);
    }

    /** Turns a value of the type into an object, if it is not one. */
    public static InsnList box(Type type) {
        InsnList code = new InsnList();
        if (type.getSort() < Type.ARRAY) {
            String box = "java/lang/" + BOXES.get(type.getSort());
            code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, box, "valueOf", "(" + type + ")L" + box + ";"));
        }
        return code;
    }

    /** The annotation's {@code value}, or null if that is no string. */
    public static String value(AnnotationNode annotation) {
        int at = annotation.values == null ? -1 : annotation.values.indexOf("value");
        Object value = at % 2 == 0 ? annotation.values.get(at + 1) : null;
        return value instanceof String ? (String) value : null;
    }

    /** ASM has null for a list of annotations that is empty. */
    public static List<AnnotationNode> orNone(List<AnnotationNode> annotations) {
        return annotations == null ? Collections.emptyList() : annotations;
    }

    /** Whether the instruction calls a method of that name. It may be null. */
    public static boolean calls(AbstractInsnNode node, String name) {
        return node instanceof MethodInsnNode && ((MethodInsnNode) node).name.equals(name);
    }

    public static boolean returns(AbstractInsnNode node) {
        return node.getOpcode() >= Opcodes.IRETURN && node.getOpcode() <= Opcodes.RETURN;
    }
}
