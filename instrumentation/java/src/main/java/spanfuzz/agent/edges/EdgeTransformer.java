package spanfuzz.agent.edges;

import java.lang.instrument.ClassFileTransformer;
import java.security.CodeSource;
import java.security.ProtectionDomain;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.function.IntUnaryOperator;
import org.objectweb.asm.MethodTooLargeException;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.MethodNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Loaders;

/** Gives probes to the selected classes as they load. What cannot be rewritten runs as it is, and is counted. */
public final class EdgeTransformer implements ClassFileTransformer {
    private final Selection selection;

    public EdgeTransformer(Selection selection) {
        this.selection = selection;
    }

    @Override
    public byte[] transform(ClassLoader loader, String path, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (path == null || Loaders.isPlatform(loader)) {
            return null;
        }
        try {
            String name = path.replace('/', '.');
            if (!selection.selects(name, location(domain), loader != ClassLoader.getSystemClassLoader())) {
                return null;
            }
            Edges.addClass(name);
            if (Loaders.seesAgent(loader)) {
                return rewrite(bytes);
            }
            Edges.skip();
        } catch (Throwable failure) {
            Edges.skip();
        }
        return null;
    }

    private static String location(ProtectionDomain domain) {
        CodeSource source = domain == null ? null : domain.getCodeSource();
        return source == null || source.getLocation() == null ? "" : source.getLocation().toString();
    }

    /** A method that probes would push past the JVM's 64 KiB goes without; the rest of its class keeps them. */
    static byte[] rewrite(byte[] bytes) {
        Set<String> tooLarge = new HashSet<>();
        while (true) {
            try {
                byte[] rewritten = rewrite(Code.read(bytes), tooLarge);
                if (!tooLarge.isEmpty()) {
                    Edges.skip();
                }
                return rewritten;
            } catch (MethodTooLargeException failure) {
                if (!tooLarge.add(failure.getMethodName() + failure.getDescriptor())) {
                    throw failure;
                }
            }
        }
    }

    private static byte[] rewrite(ClassNode type, Set<String> leftOut) {
        String file = Edges.file(type.name, type.sourceFile);
        String simpleName = type.name.substring(type.name.lastIndexOf('/') + 1);
        // Overloads share a function name, so they also share its ordinals.
        Map<String, Function> functions = new HashMap<>();
        for (MethodNode method : type.methods) {
            if (hasEdges(method) && !leftOut.contains(method.name + method.desc)) {
                functions.putIfAbsent(method.name, new Function(file, simpleName + "." + method.name));
                new Probes(method, functions.get(method.name)).insert();
            }
        }
        return Code.write(type);
    }

    /** A static initialiser runs once, for whichever request comes first, so its edges would only be noise. */
    private static boolean hasEdges(MethodNode method) {
        return method.instructions.size() > 0 && (method.access & Opcodes.ACC_BRIDGE) == 0
                && !method.name.equals("<clinit>");
    }

    /** Turns the line of a function's next edge into that edge's index. */
    private static final class Function implements IntUnaryOperator {
        private final String file;
        private final String name;
        private final Map<Integer, Integer> edgesByLine = new HashMap<>();

        Function(String file, String name) {
            this.file = file;
            this.name = name;
        }

        @Override
        public int applyAsInt(int line) {
            int ordinal = edgesByLine.getOrDefault(line, 0);
            edgesByLine.put(line, ordinal + 1);
            return Edges.index(new Edges.Key(file, name, line, 0, ordinal));
        }
    }
}
