package spanfuzz.agent.hooks;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.objectweb.asm.tree.ClassNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Loaders;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.span.Scope;

/** Weaves the hooks into their classes: those that are loaded already, and the others as they load. */
public final class HookTransformer implements ClassFileTransformer {
    private final Map<String, List<Site>> bySimpleName = new HashMap<>();

    private HookTransformer(List<Site> sites) {
        for (Site site : sites) {
            bySimpleName.computeIfAbsent(simpleName(site.type()), name -> new ArrayList<>()).add(site);
        }
    }

    public static void install(Instrumentation instrumentation) throws UnmodifiableClassException {
        Member.useToOpenModules(instrumentation);
        HookTransformer transformer = new HookTransformer(Hooks.declareAll());
        // Hooks run inside the JDK's threads and pools, so what they need is initialised before they do.
        Scope.span();
        Tasks.run(() -> { });
        weave(transformer, instrumentation);
    }

    /** An agent that could not start still keeps its settings from child processes. */
    public static void installForProcesses(Instrumentation instrumentation) throws UnmodifiableClassException {
        weave(new HookTransformer(Hooks.declareForProcesses()), instrumentation);
    }

    private static void weave(HookTransformer transformer, Instrumentation instrumentation)
            throws UnmodifiableClassException {
        instrumentation.addTransformer(transformer, true);
        instrumentation.retransformClasses(Arrays.stream(instrumentation.getAllLoadedClasses())
                .filter(type -> !transformer.sitesIn(type.getName().replace('.', '/')).isEmpty())
                .toArray(Class<?>[]::new));
    }

    @Override
    public byte[] transform(ClassLoader loader, String path, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (path == null) {
            return null;
        }
        List<Site> sites = sitesIn(path);
        if (!Loaders.isPlatform(loader) && JdbcHooks.mayImplement(simpleName(path), bytes)) {
            sites.addAll(bySimpleName.get(Site.JDBC));
        }
        if (sites.isEmpty()) {
            return null;
        }
        try {
            if (Loaders.seesAgent(loader)) {
                ClassNode type = Code.read(bytes);
                for (Site site : sites) {
                    site.weave(type);
                }
                return Code.write(type);
            }
        } catch (Throwable failure) {
            Hooks.ignore(failure);
        }
        Edges.skip();
        return null;
    }

    private List<Site> sitesIn(String path) {
        List<Site> sites = new ArrayList<>();
        for (Site site : bySimpleName.getOrDefault(simpleName(path), List.of())) {
            if (site.isIn(path)) {
                sites.add(site);
            }
        }
        return sites;
    }

    private static String simpleName(String path) {
        return path.substring(path.lastIndexOf('/') + 1);
    }
}
