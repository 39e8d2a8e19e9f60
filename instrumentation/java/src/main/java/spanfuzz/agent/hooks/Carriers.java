package spanfuzz.agent.hooks;

import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/**
 * Makes objects run in the span in which they were made, whichever thread calls them: the subscribers of a reactive
 * chain, and the continuations of a coroutine. There are many for each request, so the span is a field of theirs.
 */
public final class Carriers {
    private static final String FIELD = "spanfuzz$span";
    private static final String OBJECT = "Ljava/lang/Object;";
    private static final String SELF = Type.getInternalName(Carriers.class);

    private Carriers() {
    }

    /** Called as a carrier's constructor ends, for the value of its field. */
    public static Object current() {
        return Scope.cause();
    }

    /** Called on entry to a carrier's method, with its field. */
    public static Exit enter(Object span) {
        return Exit.within((Span) span);
    }

    /** Gives the class its field, unless it has one, and returns the code that leaves an {@link Exit} on the stack. */
    static InsnList entryOf(ClassNode owner) {
        if (owner.fields.stream().noneMatch(field -> field.name.equals(FIELD))) {
            addField(owner);
        }
        InsnList code = new InsnList();
        code.add(new VarInsnNode(Opcodes.ALOAD, 0));
        code.add(new FieldInsnNode(Opcodes.GETFIELD, owner.name, FIELD, OBJECT));
        code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, SELF, "enter",
                "(" + OBJECT + ")" + Type.getDescriptor(Exit.class)));
        return code;
    }

    private static void addField(ClassNode owner) {
        int access = Opcodes.ACC_PRIVATE | Opcodes.ACC_TRANSIENT | Opcodes.ACC_SYNTHETIC;
        owner.fields.add(new FieldNode(access, FIELD, OBJECT, null, null));
        for (MethodNode method : owner.methods) {
            for (AbstractInsnNode node : method.instructions.toArray()) {
                if (method.name.equals("<init>") && Code.returns(node)) {
                    InsnList code = new InsnList();
                    code.add(new VarInsnNode(Opcodes.ALOAD, 0));
                    code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, SELF, "current", "()" + OBJECT));
                    code.add(new FieldInsnNode(Opcodes.PUTFIELD, owner.name, FIELD, OBJECT));
                    method.instructions.insertBefore(node, code);
                }
            }
        }
    }
}
