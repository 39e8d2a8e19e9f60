package spanfuzz.agent.constants;

import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.AnnotationNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.FieldNode;
import org.objectweb.asm.tree.MethodNode;
import spanfuzz.agent.bytecode.Code;

/** Finds the fields that a decoder may fill in a class. It does so by reflection, so no comparison tells of them. */
public final class Records {
    /** Of Jackson, Gson and JSON-B, shaded or not. */
    private static final Pattern NAMES = Pattern.compile("/(JsonProperty|JsonSetter|SerializedName|JsonbProperty);$");
    private static final int NOT_DATA = Opcodes.ACC_STATIC | Opcodes.ACC_TRANSIENT | Opcodes.ACC_SYNTHETIC;

    private Records() {
    }

    public static void scan(ClassNode type) {
        if ((type.access & (Opcodes.ACC_ENUM | Opcodes.ACC_INTERFACE)) != 0) {
            return;
        }
        Map<String, String> fields = new LinkedHashMap<>();
        Set<String> methods = new HashSet<>();
        for (MethodNode method : type.methods) {
            methods.add(method.name.toLowerCase(Locale.ROOT));
            addParameters(method, fields);
        }
        // A class that names its constructor's parameters is filled through those, and through setters.
        boolean hasCreator = !fields.isEmpty();
        for (FieldNode field : type.fields) {
            String name = wireName(field.visibleAnnotations);
            String plain = field.name.toLowerCase(Locale.ROOT);
            boolean isShown = (field.access & Opcodes.ACC_PUBLIC) != 0 || methods.contains(plain)
                    || methods.contains("get" + plain) || methods.contains("is" + plain);
            boolean isFilled = name != null || methods.contains("set" + plain) || isShown && !hasCreator;
            if ((field.access & NOT_DATA) == 0 && isFilled) {
                fields.putIfAbsent(name == null ? field.name : name,
                        Shape.ofField(field.signature == null ? field.desc : field.signature));
            }
        }
        if (!fields.isEmpty() && type.superName != null && !type.superName.startsWith("java/")) {
            fields.put("", type.superName);
        }
        Constants.addRecord(type.name, fields);
    }

    private static void addParameters(MethodNode method, Map<String, String> fields) {
        List<AnnotationNode>[] annotations = method.visibleParameterAnnotations;
        for (int at = 0; annotations != null && at < annotations.length; at++) {
            String name = wireName(annotations[at]);
            if (name != null) {
                fields.putIfAbsent(name, Shape.ofParameter(method.signature == null ? method.desc : method.signature, at));
            }
        }
    }

    private static String wireName(List<AnnotationNode> annotations) {
        for (AnnotationNode annotation : Code.orNone(annotations)) {
            String name = NAMES.matcher(annotation.desc).find() ? Code.value(annotation) : null;
            if (name != null && !name.isEmpty()) {
                return name;
            }
        }
        return null;
    }
}
