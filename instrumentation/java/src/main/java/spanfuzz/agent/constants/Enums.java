package spanfuzz.agent.constants;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.AnnotationNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldInsnNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TypeInsnNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Operands;
import spanfuzz.agent.bytecode.Switches;

/** Finds the closed sets of words in a class: its enum constants, its switches, and its literal collections. */
public final class Enums {
    /** The name and the ordinal, which every enum's constructor takes before what its author wrote. */
    private static final int HIDDEN_ARGUMENTS = 2;

    private Enums() {
    }

    /** An enum often has other names on the wire, in an annotation like {@code @JsonProperty} on each constant. */
    public static void scan(ClassNode type) {
        List<String> names = new ArrayList<>();
        List<String> aliases = new ArrayList<>();
        for (FieldNode field : type.fields) {
            if ((field.access & Opcodes.ACC_ENUM) != 0) {
                names.add(field.name);
                aliases.add(alias(field));
            }
        }
        Constants.addSet(simpleName(type), names);
        Constants.addSet(simpleName(type), aliases);
    }

    public static void scan(ClassNode type, MethodNode method, Operands operands, Switches switches) {
        for (List<String> cases : switches.strings().values()) {
            Constants.addSet("", cases);
        }
        Map<AbstractInsnNode, List<String>> filled = new LinkedHashMap<>();
        List<String> labels = new ArrayList<>();
        for (AbstractInsnNode node : method.instructions) {
            if (node.getOpcode() == Opcodes.AASTORE && holdsWords(operands.source(node, 2))) {
                addTo(filled, operands.source(node, 2), element(node, operands));
            } else if (node instanceof MethodInsnNode) {
                MethodInsnNode call = (MethodInsnNode) node;
                int count = Type.getArgumentCount(call.desc);
                if (call.name.equals("of")) {
                    Constants.addSet("", arguments(call, operands));
                } else if (method.name.equals("<clinit>") && (call.name.equals("put") || call.name.equals("add"))) {
                    String first = count == 0 ? null : operands.string(call, count - 1);
                    addTo(filled, collection(operands.source(call, count), filled), first);
                } else if (isConstantOf(type, call) && count > HIDDEN_ARGUMENTS) {
                    labels.add(operands.string(call, count - 1 - HIDDEN_ARGUMENTS));
                }
            }
        }
        Constants.addSet(simpleName(type), labels);
        for (List<String> words : filled.values()) {
            Constants.addSet("", words);
        }
    }

    private static String alias(FieldNode field) {
        for (AnnotationNode annotation : Code.orNone(field.visibleAnnotations)) {
            String alias = Code.value(annotation);
            if (alias != null) {
                return alias;
            }
        }
        return null;
    }

    /** The words of {@code Set.of} or {@code List.of}, or the keys of {@code Map.of}. */
    private static List<String> arguments(MethodInsnNode call, Operands operands) {
        List<String> words = new ArrayList<>();
        boolean map = call.owner.endsWith("Map");
        if (map || call.owner.endsWith("Set") || call.owner.endsWith("List") || call.owner.endsWith("Stream")) {
            for (int depth = Type.getArgumentCount(call.desc) - 1; depth >= 0; depth -= map ? 2 : 1) {
                words.add(operands.string(call, depth));
            }
        }
        return words;
    }

    /** Longer literals, and those of {@code Arrays.asList} and {@code Map.ofEntries}, are arrays first. */
    private static boolean holdsWords(AbstractInsnNode source) {
        String item = source instanceof TypeInsnNode ? ((TypeInsnNode) source).desc : "";
        return item.equals("java/lang/String") || item.endsWith("Entry");
    }

    private static String element(AbstractInsnNode store, Operands operands) {
        boolean entry = Code.calls(operands.source(store, 0), "entry");
        return entry ? operands.string(operands.source(store, 0), 1) : operands.string(store, 0);
    }

    /** All reads of one static field stand for one collection. */
    private static AbstractInsnNode collection(AbstractInsnNode source, Map<AbstractInsnNode, List<String>> filled) {
        for (AbstractInsnNode known : filled.keySet()) {
            if (source instanceof FieldInsnNode && known instanceof FieldInsnNode
                    && ((FieldInsnNode) source).name.equals(((FieldInsnNode) known).name)) {
                return known;
            }
        }
        return source;
    }

    private static void addTo(Map<AbstractInsnNode, List<String>> filled, AbstractInsnNode collection, String word) {
        if (collection != null && word != null) {
            filled.putIfAbsent(collection, new ArrayList<>());
            filled.get(collection).add(word);
        }
    }

    private static boolean isConstantOf(ClassNode type, MethodInsnNode call) {
        return (type.access & Opcodes.ACC_ENUM) != 0 && call.name.equals("<init>") && call.owner.startsWith(type.name);
    }

    private static String simpleName(ClassNode type) {
        return type.name.substring(Math.max(type.name.lastIndexOf('/'), type.name.lastIndexOf('$')) + 1);
    }
}
