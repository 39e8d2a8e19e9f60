package spanfuzz.agent.edges;

import java.util.Arrays;
import java.util.HashSet;
import java.util.IntSummaryStatistics;
import java.util.Set;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.LineNumberNode;
import org.objectweb.asm.tree.LocalVariableNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TryCatchBlockNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;

/** Shows the span each exception that one method catches, and the lines of the block that catches it. */
final class CatchProbes {
    private static final String CATCH_BLOCK = "spanfuzz/agent/span/CatchBlock";
    private static final Set<String> CATCH_ALL = new HashSet<>(
            Arrays.asList("java/lang/Throwable", "java/lang/Exception", "java/lang/RuntimeException", "java/lang/Error"));

    private CatchProbes() {
    }

    static void insert(String owner, MethodNode method) {
        Set<LabelNode> probed = new HashSet<>();
        for (TryCatchBlockNode range : method.tryCatchBlocks) {
            AbstractInsnNode store = firstInstruction(range.handler);
            if (range.type != null && probed.add(range.handler) && !guardsItself(method, range.handler)
                    && store != null && store.getOpcode() == Opcodes.ASTORE) {
                IntSummaryStatistics lines = lines(method, range.handler, (VarInsnNode) store);
                InsnList probe = new InsnList();
                probe.add(new InsnNode(Opcodes.DUP));
                probe.add(new LdcInsnNode(owner.replace('/', '.') + "." + method.name));
                probe.add(Code.push(lines.getMin()));
                probe.add(Code.push(Math.max(lines.getMax(), 0)));
                probe.add(Code.push(CATCH_ALL.contains(range.type) ? 1 : 0));
                probe.add(new MethodInsnNode(
                        Opcodes.INVOKESTATIC, CATCH_BLOCK, "enter", "(Ljava/lang/Object;Ljava/lang/String;IIZ)V"));
                method.instructions.insertBefore(store, probe);
            }
        }
    }

    /** The JIT gives up on a method that calls anything in such a handler. */
    private static boolean guardsItself(MethodNode method, LabelNode handler) {
        InsnList code = method.instructions;
        for (TryCatchBlockNode range : method.tryCatchBlocks) {
            if (range.handler == handler && code.indexOf(range.start) <= code.indexOf(handler)
                    && code.indexOf(handler) < code.indexOf(range.end)) {
                return true;
            }
        }
        return false;
    }

    /** Only the scope of the exception's variable shows where a block ends. Without that, it has no lines. */
    private static IntSummaryStatistics lines(MethodNode method, LabelNode handler, VarInsnNode store) {
        IntSummaryStatistics lines = new IntSummaryStatistics();
        if (method.localVariables == null) {
            return lines;
        }
        for (LocalVariableNode variable : method.localVariables) {
            if (variable.index == store.var && firstInstruction(variable.start) == firstInstruction(store.getNext())) {
                for (AbstractInsnNode node = handler; node != null && node != variable.end; node = node.getNext()) {
                    if (node instanceof LineNumberNode) {
                        lines.accept(((LineNumberNode) node).line);
                    }
                }
            }
        }
        return lines;
    }

    private static AbstractInsnNode firstInstruction(AbstractInsnNode from) {
        AbstractInsnNode node = from;
        while (node != null && node.getOpcode() < 0) {
            node = node.getNext();
        }
        return node;
    }
}
