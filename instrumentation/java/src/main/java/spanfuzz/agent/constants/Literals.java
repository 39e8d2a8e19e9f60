package spanfuzz.agent.constants;

import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.AnnotationNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.IntInsnNode;
import org.objectweb.asm.tree.LdcInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Operands;
import spanfuzz.agent.bytecode.Switches;

/** Finds the literals of one class that an input might hold: in its code, its constant fields and its annotations. */
public final class Literals {
    /** A literal in an SQL condition. */
    private static final Pattern QUOTED_WORD = Pattern.compile("(?i)(?:=|like|in \\(|',) ?'([^']+)'");
    /** A sentence, a format, a descriptor or the name of a class. */
    private static final Pattern NO_INPUT = Pattern.compile("\\S\\s+\\S+\\s+\\S|: $|\\{\\d?}|%[sdn]|\\$\\{"
            + "|\\bL\\w+/[\\w/$]+;|^\\([\\[A-Z]*\\)[\\[A-Z]+$|^([a-z]\\w*[./]){2,}[A-Z][\\w$]*$");
    /** The classes that are given words for people to read. */
    private static final Pattern TELLS = Pattern.compile("(Logger|/Log|Exception|Error|PrintStream|/Assert|Preconditions)$");
    /** Annotations that describe the code to a compiler or a reader. */
    private static final Pattern DESCRIBES = Pattern.compile("L(kotlin|scala|groovy|java/lang|io/swagger)/");

    private final String file;
    private final Set<Object> found = new LinkedHashSet<>();

    public Literals(ClassNode type, String file) {
        this.file = file;
        for (FieldNode field : type.fields) {
            if (!field.name.equals("serialVersionUID")) {
                addIfLikely(field.value);
            }
            addAnnotations(field.visibleAnnotations);
        }
    }

    public void scan(MethodNode method, Operands operands, Switches switches) {
        Set<AbstractInsnNode> unwanted = new HashSet<>();
        for (AbstractInsnNode node : method.instructions) {
            if (node.getOpcode() >= Opcodes.IASTORE && node.getOpcode() <= Opcodes.SASTORE) {
                unwanted.add(operands.source(node, 1));
            } else if (node instanceof MethodInsnNode && tells((MethodInsnNode) node)) {
                MethodInsnNode call = (MethodInsnNode) node;
                for (int depth = 0; depth < Type.getArgumentCount(call.desc); depth++) {
                    unwanted.add(operands.source(call, depth));
                }
            } else if (node instanceof MethodInsnNode && ((MethodInsnNode) node).name.startsWith("equals")) {
                MethodInsnNode call = (MethodInsnNode) node;
                // Even a sentence is an input if the code looks for it.
                add(operands.string(call, 0));
                add(operands.string(call, 1));
            }
        }
        for (AbstractInsnNode node : method.instructions) {
            if (!unwanted.contains(node)) {
                addIfLikely(valueOf(node));
            }
        }
        for (List<Integer> cases : switches.numbers().values()) {
            addIfLikely(cases);
        }
        for (List<String> cases : switches.strings().values()) {
            found.addAll(cases);
        }
        addAnnotations(method.visibleAnnotations);
        if (method.visibleParameterAnnotations != null) {
            for (List<AnnotationNode> annotations : method.visibleParameterAnnotations) {
                addAnnotations(annotations);
            }
        }
    }

    public void publish() {
        Constants.addLiterals(file, found);
    }

    private static boolean tells(MethodInsnNode call) {
        return TELLS.matcher(call.owner).find() || call.name.equals("requireNonNull")
                || call.name.startsWith("checkNotNull");
    }

    /** The numbers up to 5 have instructions of their own, and any fuzzer tries them anyway. */
    private static Object valueOf(AbstractInsnNode node) {
        if (node instanceof IntInsnNode && node.getOpcode() != Opcodes.NEWARRAY) {
            return ((IntInsnNode) node).operand;
        }
        return node instanceof LdcInsnNode ? ((LdcInsnNode) node).cst : null;
    }

    private void addAnnotations(List<AnnotationNode> annotations) {
        for (AnnotationNode annotation : Code.orNone(annotations)) {
            if (annotation.values != null && !DESCRIBES.matcher(annotation.desc).lookingAt()) {
                for (int at = 0; at < annotation.values.size(); at += 2) {
                    addIfLikely(annotation.values.get(at).equals("message") ? null : annotation.values.get(at + 1));
                }
            }
        }
    }

    private void addIfLikely(Object value) {
        if (value instanceof String) {
            for (Matcher quoted = QUOTED_WORD.matcher((String) value); quoted.find();) {
                found.add(quoted.group(1));
            }
        }
        if (value instanceof String && isLikely((String) value)) {
            add(value);
        } else if (value instanceof Integer || value instanceof Long) {
            add(((Number) value).longValue());
        } else if (value instanceof List) {
            for (Object each : (List<?>) value) {
                addIfLikely(each);
            }
        }
    }

    private static boolean isLikely(String text) {
        return text.length() <= Constants.MAX_BYTES && !NO_INPUT.matcher(text).find();
    }

    private void add(Object literal) {
        if (literal != null) {
            found.add(literal);
        }
    }
}
