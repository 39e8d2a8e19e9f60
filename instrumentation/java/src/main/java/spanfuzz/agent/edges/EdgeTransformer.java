package spanfuzz.agent.edges;

import java.lang.instrument.ClassFileTransformer;
import java.security.CodeSource;
import java.security.ProtectionDomain;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.objectweb.asm.MethodTooLargeException;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.MethodNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Loaders;
import spanfuzz.agent.bytecode.Operands;
import spanfuzz.agent.bytecode.Switches;
import spanfuzz.agent.compare.CompareProbes;
import spanfuzz.agent.compare.Dependencies;
import spanfuzz.agent.constants.Enums;
import spanfuzz.agent.constants.Literals;
import spanfuzz.agent.constants.Records;
import spanfuzz.agent.constants.Routes;
import spanfuzz.agent.span.ThreadState;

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
                return Dependencies.isWanted(path) && !selection.excludes(name) ? rewriteDependency(loader, bytes) : null;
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

    /** A dependency that cannot be rewritten loses no coverage, so it is not counted. */
    private static byte[] rewriteDependency(ClassLoader loader, byte[] bytes) {
        try {
            return Loaders.seesAgent(loader) ? Dependencies.rewrite(bytes) : null;
        } catch (RuntimeException failure) {
            return null;
        }
    }

    private static String location(ProtectionDomain domain) {
        CodeSource source = domain == null ? null : domain.getCodeSource();
        return source == null || source.getLocation() == null ? "" : source.getLocation().toString();
    }

    /**
     * A method that probes would push past the JVM's 64 KiB goes without those on comparisons, and if need be without
     * any. The rest of its class keeps them.
     */
    static byte[] rewrite(byte[] bytes) {
        Set<String> large = new HashSet<>();
        Set<String> tooLarge = new HashSet<>();
        while (true) {
            try {
                byte[] rewritten = rewrite(Code.read(bytes), large, tooLarge);
                if (!tooLarge.isEmpty()) {
                    Edges.skip();
                }
                return rewritten;
            } catch (MethodTooLargeException failure) {
                String method = failure.getMethodName() + failure.getDescriptor();
                if (!large.add(method) && !tooLarge.add(method)) {
                    throw failure;
                }
            }
        }
    }

    private static byte[] rewrite(ClassNode type, Set<String> large, Set<String> leftOut) {
        String file = Edges.file(type.name, type.sourceFile);
        String simpleName = type.name.substring(type.name.lastIndexOf('/') + 1);
        // Overloads share a function name, so they also share its ordinals.
        Map<String, Function> functions = new HashMap<>();
        Literals literals = new Literals(type, file);
        Enums.scan(type);
        Records.scan(type);
        Routes.scan(type);
        PlainCopies copies = new PlainCopies(type);
        // A probe may name a class as a literal, which class files can do since Java 5.
        boolean modern = (type.version & 0xffff) >= Opcodes.V1_5;
        for (MethodNode method : type.methods) {
            Operands operands = new Operands(type.name, method);
            Switches switches = new Switches(method, operands);
            Dependencies.noteCallees(method);
            literals.scan(method, operands, switches);
            Enums.scan(type, method, operands, switches);
            if (hasEdges(method) && !leftOut.contains(method.name + method.desc)) {
                int state = Code.addLocal(method, Type.getInternalName(ThreadState.class));
                if (modern && !large.contains(method.name + method.desc)) {
                    new CompareProbes(method, operands, switches, state, false).insert();
                }
                CatchProbes.insert(type.name, method);
                functions.putIfAbsent(method.name, new Function(file, simpleName + "." + method.name));
                new Probes(method, functions.get(method.name), state).insert(copies.shortcut(method, state));
                QueueProbes.insert(method);
            }
        }
        copies.addToClass();
        literals.publish();
        return Code.write(type);
    }

    /** A static initialiser runs once, for whichever request comes first, so its edges would only be noise. */
    private static boolean hasEdges(MethodNode method) {
        return method.instructions.size() > 0 && (method.access & Opcodes.ACC_BRIDGE) == 0
                && !method.name.equals("<clinit>");
    }
}
