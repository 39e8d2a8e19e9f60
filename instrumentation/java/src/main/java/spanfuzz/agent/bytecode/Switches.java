package spanfuzz.agent.bytecode;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.objectweb.asm.tree.JumpInsnNode;
import org.objectweb.asm.tree.LabelNode;
import org.objectweb.asm.tree.LookupSwitchInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TableSwitchInsnNode;

/**
 * A method's switches as its author wrote them.
 *
 * <p>A compiler turns a switch on a string into one on its hash code, a call of {@code equals} for each case, and a
 * switch on the case's position. One on an enum or a pattern also ends in positions, which tell nothing of the input.
 */
public final class Switches {
    private final Operands operands;
    private final Map<AbstractInsnNode, List<Integer>> numbers = new LinkedHashMap<>();
    private final Map<AbstractInsnNode, List<String>> strings = new LinkedHashMap<>();
    private final Set<AbstractInsnNode> generated = new HashSet<>();

    public Switches(MethodNode method, Operands operands) {
        this.operands = operands;
        for (AbstractInsnNode node : method.instructions) {
            if (node instanceof TableSwitchInsnNode) {
                TableSwitchInsnNode table = (TableSwitchInsnNode) node;
                Map<Integer, LabelNode> cases = new LinkedHashMap<>();
                for (int at = 0; at < table.labels.size(); at++) {
                    cases.put(table.min + at, table.labels.get(at));
                }
                add(node, cases, table.dflt);
            } else if (node instanceof LookupSwitchInsnNode) {
                LookupSwitchInsnNode lookup = (LookupSwitchInsnNode) node;
                Map<Integer, LabelNode> cases = new LinkedHashMap<>();
                for (int at = 0; at < lookup.labels.size(); at++) {
                    cases.put(lookup.keys.get(at), lookup.labels.get(at));
                }
                add(node, cases, lookup.dflt);
            }
        }
    }

    /** The cases of each switch on a number. */
    public Map<AbstractInsnNode, List<Integer>> numbers() {
        return numbers;
    }

    /** The cases of each switch on a string, by the call that takes the string: {@code hashCode} or a pattern's. */
    public Map<AbstractInsnNode, List<String>> strings() {
        return strings;
    }

    /** Whether the instruction is part of a switch on a string. */
    public boolean isGenerated(AbstractInsnNode node) {
        return generated.contains(node);
    }

    private void add(AbstractInsnNode node, Map<Integer, LabelNode> cases, LabelNode otherwise) {
        cases.values().removeAll(Arrays.asList(otherwise));
        AbstractInsnNode source = operands.source(node, 0);
        if (Code.calls(source, "hashCode")) {
            List<String> words = new ArrayList<>();
            for (Map.Entry<Integer, LabelNode> entry : cases.entrySet()) {
                addWords(entry.getKey(), entry.getValue(), words);
            }
            strings.put(source, words);
            if (!words.isEmpty() && next(otherwise, 0).getOpcode() == Opcodes.ILOAD
                    && operands.source(next(otherwise, 1), 0) == null && isSwitch(next(otherwise, 1))) {
                generated.add(next(otherwise, 1));
            }
        } else if (source instanceof InvokeDynamicInsnNode && ((InvokeDynamicInsnNode) source).name.equals("typeSwitch")) {
            InvokeDynamicInsnNode patterns = (InvokeDynamicInsnNode) source;
            List<String> words = new ArrayList<>();
            for (Object label : patterns.bsmArgs) {
                if (label instanceof String) {
                    words.add((String) label);
                }
            }
            strings.put(patterns, words);
        } else if (!isOrdinal(source) && !generated.contains(node)) {
            numbers.put(node, new ArrayList<>(cases.keySet()));
        }
    }

    /** Strings that share a hash code are tried one after another. */
    private void addWords(int hash, LabelNode first, List<String> words) {
        AbstractInsnNode test = next(first, 2);
        String word = operands.string(test, 0);
        if (word != null && word.hashCode() == hash && test instanceof MethodInsnNode && generated.add(test)) {
            words.add(word);
            AbstractInsnNode mismatch = next(test, 1);
            if (mismatch != null && mismatch.getOpcode() == Opcodes.IFEQ) {
                addWords(hash, ((JumpInsnNode) mismatch).label, words);
            }
        }
    }

    private boolean isOrdinal(AbstractInsnNode source) {
        boolean mapped = source != null && source.getOpcode() == Opcodes.IALOAD;
        AbstractInsnNode index = mapped ? operands.source(source, 0) : source;
        return index instanceof InvokeDynamicInsnNode || Code.calls(index, "ordinal");
    }

    private static boolean isSwitch(AbstractInsnNode node) {
        return node instanceof TableSwitchInsnNode || node instanceof LookupSwitchInsnNode;
    }

    /** The instruction that comes so many after the first one at or past the node, or null. */
    private static AbstractInsnNode next(AbstractInsnNode node, int count) {
        int left = count;
        AbstractInsnNode at = node;
        while (at != null && (at.getOpcode() < 0 || left-- > 0)) {
            at = at.getNext();
        }
        return at;
    }
}
