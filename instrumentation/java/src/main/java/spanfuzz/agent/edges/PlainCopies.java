package spanfuzz.agent.edges;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.JumpInsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.span.ThreadState;

/**
 * Copies without probes of one class's methods that only compute. Probes keep the JIT from inlining, and from turning
 * branches into arithmetic, so a thread that records nothing runs the copy instead.
 *
 * <p>Such a method calls only others like it, and so can neither take on a span nor write a log.
 */
final class PlainCopies {
    private static final String SUFFIX = "$plain";
    private static final String STATE = Type.getInternalName(ThreadState.class);
    private static final Pattern COMPUTING_CLASS = Pattern.compile(
            "java/lang/(Math|StrictMath|String|StringBuilder|Character|Byte|Short|Integer|Long|Float|Double|\\w+Exception)"
            + "|java/util/Arrays|java/math/Big\\w+");
    private static final int NOT_OVERRIDDEN = Opcodes.ACC_PRIVATE | Opcodes.ACC_STATIC | Opcodes.ACC_FINAL;

    private final ClassNode type;
    /** The originals, by name and descriptor. */
    private final Map<String, MethodNode> computing = new LinkedHashMap<>();
    private final Set<MethodNode> withShortcut = new HashSet<>();
    private final List<MethodNode> copies = new ArrayList<>();

    /** This must come before any probe is inserted. */
    PlainCopies(ClassNode type) {
        this.type = type;
        // An interface of Java 8 can have no private method, and a class file before Java 6 has no frames.
        if ((type.access & Opcodes.ACC_INTERFACE) != 0 || (type.version & 0xffff) < Opcodes.V1_6) {
            return;
        }
        for (MethodNode method : type.methods) {
            if (method.instructions.size() > 0 && !method.name.startsWith("<")
                    && (method.access & Opcodes.ACC_BRIDGE) == 0) {
                computing.put(method.name + method.desc, method);
            }
        }
        boolean hasShrunk = true;
        while (hasShrunk) {
            hasShrunk = computing.values().removeIf(method -> !onlyComputes(method));
        }
        Set<MethodNode> needed = new LinkedHashSet<>();
        for (MethodNode method : computing.values()) {
            for (AbstractInsnNode node : method.instructions) {
                if (calleeOf(node) != null) {
                    needed.add(calleeOf(node));
                }
                if (calleeOf(node) != null || jumpsBack(method, node)) {
                    withShortcut.add(method);
                    needed.add(method);
                }
            }
        }
        needed.forEach(method -> copies.add(copyOf(method)));
    }

    /** The code that hands over to the copy, where that gains something. It must follow the store of that local. */
    InsnList shortcut(MethodNode method, int state) {
        InsnList code = new InsnList();
        if (!withShortcut.contains(method)) {
            return code;
        }
        LabelNode recording = new LabelNode();
        code.add(new VarInsnNode(Opcodes.ALOAD, state));
        code.add(new MethodInsnNode(Opcodes.INVOKEVIRTUAL, STATE, "isRecording", "()Z"));
        code.add(new JumpInsnNode(Opcodes.IFNE, recording));
        int slot = 0;
        if ((method.access & Opcodes.ACC_STATIC) == 0) {
            code.add(new VarInsnNode(Opcodes.ALOAD, slot++));
        }
        for (Type argument : Type.getArgumentTypes(method.desc)) {
            code.add(new VarInsnNode(argument.getOpcode(Opcodes.ILOAD), slot));
            slot += argument.getSize();
        }
        code.add(callOfCopy(method));
        code.add(new InsnNode(Type.getReturnType(method.desc).getOpcode(Opcodes.IRETURN)));
        code.add(recording);
        code.add(Code.frame(Code.withLocal(Code.parameters(type, method), state, STATE), Collections.emptyList()));
        return code;
    }

    void addToClass() {
        type.methods.addAll(copies);
    }

    private boolean onlyComputes(MethodNode method) {
        for (AbstractInsnNode node : method.instructions) {
            if (node.getOpcode() == Opcodes.INVOKEDYNAMIC || node instanceof MethodInsnNode && calleeOf(node) == null
                    && !COMPUTING_CLASS.matcher(((MethodInsnNode) node).owner).matches()) {
                return false;
            }
        }
        return true;
    }

    /** The computing method of this class that the instruction is sure to call, or null. */
    private MethodNode calleeOf(AbstractInsnNode node) {
        MethodInsnNode call = node instanceof MethodInsnNode ? (MethodInsnNode) node : null;
        MethodNode callee = call != null && call.owner.equals(type.name) ? computing.get(call.name + call.desc) : null;
        boolean isFinalClass = (type.access & Opcodes.ACC_FINAL) != 0;
        return callee != null && (isFinalClass || (callee.access & NOT_OVERRIDDEN) != 0) ? callee : null;
    }

    private static boolean jumpsBack(MethodNode method, AbstractInsnNode node) {
        return node instanceof JumpInsnNode
                && method.instructions.indexOf(((JumpInsnNode) node).label) < method.instructions.indexOf(node);
    }

    /** The copy has the line numbers of its original, and none of its annotations. */
    private MethodNode copyOf(MethodNode method) {
        int kept = method.access & (Opcodes.ACC_STATIC | Opcodes.ACC_SYNCHRONIZED | Opcodes.ACC_STRICT);
        MethodNode copy = new MethodNode(
                kept | Opcodes.ACC_PRIVATE | Opcodes.ACC_SYNTHETIC, method.name + SUFFIX, method.desc, null, null);
        method.accept(copy);
        method.instructions.resetLabels();
        copy.visibleAnnotations = null;
        copy.visibleParameterAnnotations = null;
        for (AbstractInsnNode node : copy.instructions.toArray()) {
            if (calleeOf(node) != null) {
                copy.instructions.set(node, callOfCopy(calleeOf(node)));
            }
        }
        return copy;
    }

    private MethodInsnNode callOfCopy(MethodNode method) {
        int opcode = (method.access & Opcodes.ACC_STATIC) == 0 ? Opcodes.INVOKESPECIAL : Opcodes.INVOKESTATIC;
        return new MethodInsnNode(opcode, type.name, method.name + SUFFIX, method.desc);
    }
}
