package spanfuzz.agent.compare;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.InsnList;
import org.objectweb.asm.tree.InsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.VarInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Operands;
import spanfuzz.agent.bytecode.Switches;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.ThreadState;

/**
 * Puts a probe of {@link Compare} before each comparison of one method. A probe gets copies of the operands, and the
 * comparison itself runs as it did.
 *
 * <p>Calls are known by name and shape, whoever declares them. So {@code Objects.equals}, Kotlin's {@code areEqual}
 * and the string helpers of libraries count too, and the operands' types decide at run time.
 */
public final class CompareProbes {
    private static final String COMPARE = Type.getInternalName(Compare.class);
    private static final String COMPARISONS = Type.getInternalName(Comparisons.class);
    private static final String STATE = Type.getInternalName(ThreadState.class);
    private static final String OBJECT = "Ljava/lang/Object;";
    private static final String STRING = "Ljava/lang/String;";
    private static final String OBJECTS = OBJECT + OBJECT;
    /** Kotlin passes a flag for case, a mask of the omitted arguments, and null. */
    private static final int DEFAULTS = 3;
    private static final AtomicInteger SITES = new AtomicInteger();

    private final MethodNode method;
    private final Operands operands;
    private final Switches switches;
    /** The local that holds the thread's {@link ThreadState}. */
    private final int local;
    /** The sign bit for a method of a dependency, and else 0. */
    private final int siteMark;

    public CompareProbes(MethodNode method, Operands operands, Switches switches, int local, boolean isDependency) {
        this.siteMark = isDependency ? Integer.MIN_VALUE : 0;
        this.local = local;
        this.method = method;
        this.operands = operands;
        this.switches = switches;
    }

    public void insert() {
        for (AbstractInsnNode node : method.instructions.toArray()) {
            InsnList probe = switches.isGenerated(node) ? null : probeFor(node);
            if (probe != null) {
                method.instructions.insertBefore(hasDefaults(node) ? back(node, DEFAULTS) : node, probe);
            }
        }
    }

    /** Whether this is Kotlin's call of a test of two texts, with constants for the arguments that the source omits. */
    private static boolean hasDefaults(AbstractInsnNode node) {
        if (!(node instanceof MethodInsnNode) || !((MethodInsnNode) node).name.endsWith("$default")
                || !shape((MethodInsnNode) node).equals("LLZIL")) {
            return false;
        }
        for (int steps = 1; steps <= DEFAULTS; steps++) {
            AbstractInsnNode earlier = back(node, steps);
            if (earlier == null || earlier.getOpcode() < Opcodes.ACONST_NULL || earlier.getOpcode() > Opcodes.ICONST_5) {
                return false;
            }
        }
        return true;
    }

    private static AbstractInsnNode back(AbstractInsnNode node, int steps) {
        return steps == 0 || node == null ? node : back(node.getPrevious(), steps - 1);
    }

    private InsnList probeFor(AbstractInsnNode node) {
        if (switches.numbers().containsKey(node)) {
            return cases(code(Opcodes.DUP), "numberCases", "I", switches.numbers().get(node));
        }
        if (switches.strings().containsKey(node)) {
            // A pattern's call also takes the case to start from.
            InsnList copy = node instanceof MethodInsnNode ? code(Opcodes.DUP) : code(Opcodes.DUP2, Opcodes.POP);
            return cases(copy, "stringCases", OBJECT, switches.strings().get(node));
        }
        int opcode = node.getOpcode();
        if (opcode >= Opcodes.IFEQ && opcode <= Opcodes.IFLE) {
            return isVerdict(operands.source(node, 0)) ? null : call(code(Opcodes.DUP), "zero", "I", false);
        }
        if (opcode >= Opcodes.IF_ICMPEQ && opcode <= Opcodes.IF_ICMPLE) {
            return pair(node, "integers", "II");
        }
        switch (opcode) {
            case Opcodes.LCMP:
                return pair(node, "longs", "JJ");
            case Opcodes.FCMPL:
            case Opcodes.FCMPG:
                return pair(node, "floats", "FF");
            case Opcodes.DCMPL:
            case Opcodes.DCMPG:
                return pair(node, "doubles", "DD");
            case Opcodes.IF_ACMPEQ:
            case Opcodes.IF_ACMPNE:
                return operands.isConstant(node, 0) || operands.isConstant(node, 1) ? pair(node, "equal", OBJECTS) : null;
            default:
                return node instanceof MethodInsnNode ? probeForCall((MethodInsnNode) node) : null;
        }
    }

    private InsnList probeForCall(MethodInsnNode call) {
        switch (hasDefaults(call) ? call.name.replace("$default", " LL") : call.name + " " + shape(call)) {
            case "equals LL":
            case "areEqual LL":
            case "isEqual LL":
            case "contentEquals LL":
            case "compareTo LL":
            case "compare LL":
            case "isBefore LL":
            case "isAfter LL":
                return pair(call, "equal", OBJECTS);
            case "compare II":
                return pair(call, "integers", "II");
            case "compare JJ":
                return pair(call, "longs", "JJ");
            case "compare FF":
                return pair(call, "floats", "FF");
            case "compare DD":
                return pair(call, "doubles", "DD");
            case "equalsIgnoreCase LL":
            case "compareToIgnoreCase LL":
                return pair(call, "caseBlind", OBJECTS);
            case "startsWith LL":
            case "removePrefix LL":
                return pair(call, "prefix", OBJECTS);
            case "endsWith LL":
            case "removeSuffix LL":
                return pair(call, "suffix", OBJECTS);
            case "equals LLZ":
                return call(twoOfThree(), "caseBlind", OBJECTS, false);
            case "startsWith LLZ":
                return call(twoOfThree(), "prefix", OBJECTS, false);
            case "endsWith LLZ":
                return call(twoOfThree(), "suffix", OBJECTS, false);
            case "getHeader LL":
                return call.owner.endsWith("Request") ? call(code(Opcodes.DUP), "header", OBJECT, false) : null;
            case "contains LL":
            case "containsKey LL":
            case "get LL":
            case "indexOf LL":
            case "lastIndexOf LL":
                return call(code(Opcodes.DUP2), "search", OBJECTS, operands.isConstant(call, 0));
            case "contains LLZ":
            case "getOrDefault LLL":
                return call(twoOfThree(), "search", OBJECTS, operands.isConstant(call, 1));
            case "indexOf LI":
            case "lastIndexOf LI":
                return call.owner.equals("java/lang/String") ? pair(call, "character", OBJECT + "I") : null;
            case "valueOf LL":
                return call.owner.equals("java/lang/Enum") ? call(code(Opcodes.DUP2), "search", OBJECTS, false) : null;
            case "valueOf L":
                return enumByName(call);
            default:
                return null;
        }
    }

    /** A letter for each operand of a call, with the receiver, and {@code L} for any object. */
    private static String shape(MethodInsnNode call) {
        StringBuilder shape = new StringBuilder(call.getOpcode() == Opcodes.INVOKESTATIC ? "" : "L");
        for (Type argument : Type.getArgumentTypes(call.desc)) {
            shape.append(argument.getSort() >= Type.ARRAY ? "L" : argument.getDescriptor());
        }
        return shape.toString();
    }

    /** An instrumented enum reports from inside its own {@code valueOf}, and the JDK's are reported from here. */
    private InsnList enumByName(MethodInsnNode call) {
        if (!call.owner.startsWith("java/") || call.owner.startsWith("java/lang/")
                || !call.desc.equals("(" + STRING + ")L" + call.owner + ";")) {
            return null;
        }
        InsnList copy = code(Opcodes.DUP);
        copy.add(new LdcInsnNode(Type.getObjectType(call.owner)));
        copy.add(new InsnNode(Opcodes.SWAP));
        return call(copy, "search", OBJECTS, false);
    }

    /** Whether the value is a boolean, or the outcome of a comparison that has a probe of its own. */
    private static boolean isVerdict(AbstractInsnNode source) {
        if (source instanceof MethodInsnNode) {
            MethodInsnNode call = (MethodInsnNode) source;
            return call.desc.endsWith(")Z") || call.name.startsWith("compare") || call.name.endsWith("ndexOf");
        }
        int opcode = source == null ? Opcodes.NOP : source.getOpcode();
        return source instanceof FieldInsnNode && ((FieldInsnNode) source).desc.equals("Z")
                || opcode == Opcodes.INSTANCEOF || opcode >= Opcodes.LCMP && opcode <= Opcodes.DCMPG;
    }

    private InsnList pair(AbstractInsnNode node, String probe, String types) {
        InsnList copy = isWide(types) ? code(Opcodes.DUP2_X2, Opcodes.POP2, Opcodes.DUP2_X2) : code(Opcodes.DUP2);
        return call(copy, probe, types, operands.isConstant(node, 1) && !operands.isConstant(node, 0));
    }

    private InsnList cases(InsnList copy, String probe, String type, List<?> cases) {
        List<String> words = new ArrayList<>();
        for (Object each : cases) {
            String word = each.toString();
            if (words.size() < Report.MAX_OF_ONE_SITE && word.length() <= Report.MAX_OPERAND
                    && !word.contains(Compare.SEPARATOR)) {
                words.add(word);
            }
        }
        copy.add(new LdcInsnNode(String.join(Compare.SEPARATOR, words)));
        return words.isEmpty() ? null : call(copy, probe, type + STRING, false);
    }

    /** Ends the code that copies the operands with the call of a probe. */
    private InsnList call(InsnList code, String probe, String types, boolean swapped) {
        code.add(new VarInsnNode(Opcodes.ALOAD, local));
        code.add(new FieldInsnNode(Opcodes.GETFIELD, STATE, "comparisons", "L" + COMPARISONS + ";"));
        int site = SITES.getAndAdd(2) & Integer.MAX_VALUE | (swapped ? 1 : 0);
        code.add(siteMark == 0 ? Code.push(site) : new LdcInsnNode(site | siteMark));
        String result = isWide(types) ? types.substring(1) : "V";
        code.add(new MethodInsnNode(Opcodes.INVOKESTATIC, COMPARE, probe, "(" + types + "L" + COMPARISONS + ";I)" + result));
        return code;
    }

    /** Copies the two operands that lie under the top one. */
    private static InsnList twoOfThree() {
        return code(Opcodes.DUP_X2, Opcodes.POP, Opcodes.DUP2_X1);
    }

    private static boolean isWide(String types) {
        return types.equals("JJ") || types.equals("DD");
    }

    private static InsnList code(int... opcodes) {
        InsnList code = new InsnList();
        for (int opcode : opcodes) {
            code.add(new InsnNode(opcode));
        }
        return code;
    }
}
