package spanfuzz.agent.constants;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.AnnotationNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.MethodNode;
import spanfuzz.agent.bytecode.Code;

/** Finds the routes that a class declares with the annotations of Spring or JAX-RS. */
public final class Routes {
    private static final Pattern PATH = Pattern.compile("/ws/rs/Path;$|/web/bind/annotation/\\w+Mapping;$");
    private static final Pattern METHOD =
            Pattern.compile("/ws/rs/(GET|POST|PUT|PATCH|DELETE);$|/annotation/(Get|Post|Put|Patch|Delete)Mapping;$");
    private static final Pattern QUERY = Pattern.compile("/ws/rs/QueryParam;$|/annotation/RequestParam;$");

    private Routes() {
    }

    public static void scan(ClassNode type) {
        List<AnnotationNode> ofClass = Code.orNone(type.visibleAnnotations);
        // An interface may as well be the client of another service.
        if ((type.access & Opcodes.ACC_INTERFACE) != 0) {
            return;
        }
        for (MethodNode method : type.methods) {
            List<AnnotationNode> annotations = Code.orNone(method.visibleAnnotations);
            // A JAX-RS class without a path is a sub-resource, whose prefix is chosen at run time.
            if (isJaxRs(annotations) && ofClass.stream().noneMatch(annotation -> PATH.matcher(annotation.desc).find())) {
                continue;
            }
            for (String verb : methods(annotations)) {
                String path = ("/" + path(ofClass) + "/" + path(annotations)).replaceAll("/+", "/");
                path = path.replaceFirst("(?<=.)/$", "");
                // Every path is relative to the application's root, so all routes are of one group.
                Constants.addRoute(new Constants.Route("", verb + " " + path, query(method), body(method, annotations)));
            }
        }
    }

    private static List<String> methods(List<AnnotationNode> annotations) {
        List<String> methods = new ArrayList<>();
        for (AnnotationNode annotation : annotations) {
            Matcher named = METHOD.matcher(annotation.desc);
            if (named.find()) {
                methods.add((named.group(1) == null ? named.group(2) : named.group(1)).toUpperCase(Locale.ROOT));
            } else if (PATH.matcher(annotation.desc).find()) {
                methods.addAll(texts(annotation, "method"));
            }
        }
        return methods;
    }

    private static String path(List<AnnotationNode> annotations) {
        for (AnnotationNode annotation : annotations) {
            List<String> paths = texts(annotation, "value", "path");
            if (!paths.isEmpty() && PATH.matcher(annotation.desc).find()) {
                return paths.get(0);
            }
        }
        return "";
    }

    private static List<String> query(MethodNode method) {
        List<String> names = new ArrayList<>();
        for (int at = 0; at < Type.getArgumentCount(method.desc); at++) {
            for (AnnotationNode annotation : ofParameter(method, at)) {
                if (QUERY.matcher(annotation.desc).find()) {
                    names.addAll(texts(annotation, "value", "name"));
                }
            }
        }
        return names;
    }

    /** In Spring the body has an annotation, and in JAX-RS it is the parameter that has none of JAX-RS. */
    private static String body(MethodNode method, List<AnnotationNode> ofMethod) {
        for (int at = 0; at < Type.getArgumentCount(method.desc); at++) {
            List<AnnotationNode> annotations = ofParameter(method, at);
            if (isJaxRs(ofMethod) ? !isJaxRs(annotations)
                    : annotations.stream().anyMatch(annotation -> annotation.desc.endsWith("/RequestBody;"))) {
                return Shape.ofParameter(method.signature == null ? method.desc : method.signature, at);
            }
        }
        return "";
    }

    private static boolean isJaxRs(List<AnnotationNode> annotations) {
        return annotations.stream().anyMatch(annotation -> annotation.desc.contains("/ws/rs/"));
    }

    private static List<AnnotationNode> ofParameter(MethodNode method, int place) {
        List<AnnotationNode>[] all = method.visibleParameterAnnotations;
        return all == null || place >= all.length ? Collections.emptyList() : Code.orNone(all[place]);
    }

    /** The strings and the names of enum constants that an annotation has under any of these keys. */
    private static List<String> texts(AnnotationNode annotation, String... keys) {
        List<String> texts = new ArrayList<>();
        for (int at = 0; annotation.values != null && at < annotation.values.size(); at += 2) {
            Object value = annotation.values.get(at + 1);
            if (Arrays.asList(keys).contains(annotation.values.get(at))) {
                for (Object item : value instanceof List ? (List<?>) value : Collections.singletonList(value)) {
                    texts.add(item instanceof String[] ? ((String[]) item)[1] : item.toString());
                }
            }
        }
        return texts;
    }
}
