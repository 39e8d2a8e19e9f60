package spanfuzz.agent.edges;

import java.util.Collections;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TypeInsnNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.span.Queues;

/**
 * Calls {@link Queues} around one method's uses of a queue.
 *
 * <p>The probes are in the application, and not in the JDK's queues, so that thread pools and libraries pay nothing.
 */
final class QueueProbes {
    private static final String QUEUES = Type.getInternalName(Queues.class);
    private static final String OBJECT = "Ljava/lang/Object;";
    private static final Pattern OWNER = Pattern.compile("java/util/(Queue|Deque)|.*(Blocking|Transfer|Synchronous|Delay)"
            + "(Queue|Deque)");
    private static final Pattern PUT = Pattern.compile("(put|add|offer)(First|Last)?|transfer|tryTransfer");
    private static final Pattern TAKE = Pattern.compile("(take|poll|remove)(First|Last)?");

    private final MethodNode method;
    /** The first of the locals that hold a call's operands for a moment. No frame needs to know of them. */
    private final int scratch;

    private QueueProbes(MethodNode method) {
        this.method = method;
        this.scratch = method.maxLocals;
    }

    /** This must come after everything that adds a local. */
    static void insert(MethodNode method) {
        QueueProbes probes = new QueueProbes(method);
        for (AbstractInsnNode node : method.instructions.toArray()) {
            if (node instanceof MethodInsnNode && node.getOpcode() != Opcodes.INVOKESTATIC
                    && node.getOpcode() != Opcodes.INVOKESPECIAL && OWNER.matcher(((MethodInsnNode) node).owner).matches()) {
                probes.surround((MethodInsnNode) node);
            }
        }
    }

    private void surround(MethodInsnNode call) {
        Type result = Type.getReturnType(call.desc);
        InsnList after = new InsnList();
        if (PUT.matcher(call.name).matches() && call.desc.startsWith("(L")) {
            before(call, "put", 2);
            if (result.getSort() == Type.BOOLEAN) {
                after.add(belowResult(0));
                after.add(belowResult(1));
                after.add(invoke("offered", "(" + OBJECT + OBJECT + "Z)Z"));
            }
        } else if (TAKE.matcher(call.name).matches() && result.getSort() == Type.OBJECT) {
            before(call, "await", 1);
            after.add(belowResult(0));
            after.add(invoke("taken", "(" + OBJECT + OBJECT + ")" + OBJECT));
            after.add(new TypeInsnNode(Opcodes.CHECKCAST, result.getInternalName()));
        } else if (call.name.equals("drainTo")) {
            before(call, "drain", 1);
        }
        method.instructions.insert(call, after);
    }

    /** Saves the call's operands, and passes the first few of them to a probe. The queue is the first. */
    private void before(MethodInsnNode call, String probe, int passed) {
        InsnList code = new InsnList();
        InsnList loads = new InsnList();
        int slot = scratch + 1;
        for (Type argument : Type.getArgumentTypes(call.desc)) {
            code.insert(new VarInsnNode(argument.getOpcode(Opcodes.ISTORE), slot));
            loads.add(new VarInsnNode(argument.getOpcode(Opcodes.ILOAD), slot));
            slot += argument.getSize();
        }
        code.add(new InsnNode(Opcodes.DUP));
        code.add(new VarInsnNode(Opcodes.ASTORE, scratch));
        for (int operand = 0; operand < passed; operand++) {
            code.add(new VarInsnNode(Opcodes.ALOAD, scratch + operand));
        }
        code.add(invoke(probe, "(" + String.join("", Collections.nCopies(passed, OBJECT)) + ")V"));
        code.add(loads);
        method.instructions.insertBefore(call, code);
    }

    private InsnList belowResult(int operand) {
        InsnList code = new InsnList();
        code.add(new VarInsnNode(Opcodes.ALOAD, scratch + operand));
        code.add(new InsnNode(Opcodes.SWAP));
        return code;
    }

    private static MethodInsnNode invoke(String name, String descriptor) {
        return new MethodInsnNode(Opcodes.INVOKESTATIC, QUEUES, name, descriptor);
    }
}
