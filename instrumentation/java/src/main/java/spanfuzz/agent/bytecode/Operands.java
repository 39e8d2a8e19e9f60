package spanfuzz.agent.bytecode;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.analysis.Analyzer;
import org.objectweb.asm.tree.analysis.AnalyzerException;
import org.objectweb.asm.tree.analysis.Frame;
import org.objectweb.asm.tree.analysis.SourceInterpreter;
import org.objectweb.asm.tree.analysis.SourceValue;

/** Tells which instruction made each operand in a method, looking through locals, casts and boxes. */
public final class Operands {
    private final Map<AbstractInsnNode, Frame<SourceValue>> frames = new HashMap<>();

    /** A value keeps its source only while it has just one, so the analysis settles in few rounds. */
    private static final class OneSource extends SourceInterpreter {
        OneSource() {
            super(Opcodes.ASM9);
        }

        @Override
        public SourceValue copyOperation(AbstractInsnNode node, SourceValue value) {
            return value;
        }

        @Override
        public SourceValue unaryOperation(AbstractInsnNode node, SourceValue value) {
            return node.getOpcode() == Opcodes.CHECKCAST ? value : super.unaryOperation(node, value);
        }

        @Override
        public SourceValue naryOperation(AbstractInsnNode node, List<? extends SourceValue> values) {
            String owner = Code.calls(node, "valueOf") && values.size() == 1 ? ((MethodInsnNode) node).owner : "";
            boolean boxes = owner.startsWith("java/lang/") || owner.startsWith("java/math/");
            return boxes ? new SourceValue(1, values.get(0).insns) : super.naryOperation(node, values);
        }

        @Override
        public SourceValue merge(SourceValue first, SourceValue second) {
            return first.equals(second) ? first : new SourceValue(Math.min(first.size, second.size));
        }
    }

    /** Analyses the method as it is now. The answers still hold after instructions are inserted. */
    public Operands(String owner, MethodNode method) {
        try {
            Frame<SourceValue>[] found = new Analyzer<>(new OneSource()).analyze(owner, method);
            for (int at = 0; at < found.length; at++) {
                frames.put(method.instructions.get(at), found[at]);
            }
        } catch (AnalyzerException unusual) {
            // Then every source is unknown.
            frames.clear();
        }
    }

    /** What made the operand that lies so deep below the top of the stack, or null if that is unknown. */
    public AbstractInsnNode source(AbstractInsnNode user, int depth) {
        Frame<SourceValue> frame = frames.get(user);
        if (frame == null || depth >= frame.getStackSize()) {
            return null;
        }
        Set<AbstractInsnNode> sources = frame.getStack(frame.getStackSize() - 1 - depth).insns;
        return sources.isEmpty() ? null : sources.iterator().next();
    }

    /** The operand if it is a string literal, or else null. */
    public String string(AbstractInsnNode user, int depth) {
        AbstractInsnNode source = source(user, depth);
        Object literal = source instanceof LdcInsnNode ? ((LdcInsnNode) source).cst : null;
        return literal instanceof String ? (String) literal : null;
    }

    /** Whether the operand is a literal, or a static field, which is how other constants are written. */
    public boolean isConstant(AbstractInsnNode user, int depth) {
        AbstractInsnNode source = source(user, depth);
        int opcode = source == null ? Opcodes.NOP : source.getOpcode();
        return opcode >= Opcodes.ICONST_M1 && opcode <= Opcodes.LDC || opcode == Opcodes.GETSTATIC;
    }
}
