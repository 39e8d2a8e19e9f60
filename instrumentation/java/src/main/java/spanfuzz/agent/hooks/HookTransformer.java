package spanfuzz.agent.hooks;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.security.ProtectionDomain;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.ClassNode;
import spanfuzz.agent.bytecode.Code;
import spanfuzz.agent.bytecode.Loaders;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.jdk.Modules;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** Weaves the hooks into their classes: those that are loaded already, and the others as they load. */
public final class HookTransformer implements ClassFileTransformer {
    private final Map<String, List<Site>> bySimpleName = new HashMap<>();
    private final List<Site> inPackages = new ArrayList<>();
    /** The JVM refuses to add a field to these. */
    private final Set<Class<?>> loadedBefore = ConcurrentHashMap.newKeySet();

    private HookTransformer(List<Site> sites) {
        for (Site site : sites) {
            if (site.isPackage()) {
                inPackages.add(site);
            } else {
                bySimpleName.computeIfAbsent(simpleName(site.type()), name -> new ArrayList<>()).add(site);
            }
        }
    }

    public static void install(Instrumentation instrumentation) throws UnmodifiableClassException {
        Modules.openWith(instrumentation);
        HookTransformer transformer = new HookTransformer(Hooks.declareAll());
        // Hooks run inside the JDK's threads and pools, so what they need is initialised before they do.
        Scope.state();
        Span.UNTAGGED.endTask();
        Tasks.run(() -> { });
        weave(transformer, instrumentation);
    }

    /** An agent that could not start still keeps its settings from child processes. */
    public static void installForProcesses(Instrumentation instrumentation) throws UnmodifiableClassException {
        weave(new HookTransformer(Hooks.declareForProcesses()), instrumentation);
    }

    private static void weave(HookTransformer transformer, Instrumentation instrumentation)
            throws UnmodifiableClassException {
        // The transformer runs for every class. One that it needs itself must be loaded by then, or can never be loaded.
        transformer.transform(null, "java/lang/Object", null, null, new byte[0]);
        instrumentation.addTransformer(transformer, true);
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            if (!transformer.sitesIn(type.getName().replace('.', '/')).isEmpty()) {
                transformer.loadedBefore.add(type);
            }
        }
        instrumentation.retransformClasses(transformer.loadedBefore.toArray(new Class<?>[0]));
    }

    @Override
    public byte[] transform(ClassLoader loader, String path, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (path == null) {
            return null;
        }
        Gaps.noteClass(path);
        List<Site> sites = sitesIn(path);
        if (!Loaders.isPlatform(loader) && JdbcHooks.mayImplement(simpleName(path), bytes)) {
            sites.addAll(bySimpleName.getOrDefault(Site.JDBC, Collections.emptyList()));
        }
        if (!Loaders.isPlatform(loader) && R2dbcHooks.mayImplement(simpleName(path), bytes)) {
            sites.addAll(bySimpleName.getOrDefault(Site.R2DBC, Collections.emptyList()));
        }
        if (old != null && loadedBefore.contains(old)) {
            sites.removeIf(Site::addsField);
        }
        if (sites.isEmpty()) {
            return null;
        }
        try {
            if (Loaders.seesAgent(loader)) {
                ClassNode type = Code.read(bytes);
                boolean isHooked = false;
                for (Site site : sites) {
                    isHooked |= site.weave(type);
                }
                // Jetty 12 has interfaces with the names of earlier versions' classes.
                if (!isHooked && (type.access & Opcodes.ACC_INTERFACE) == 0 && sites.stream().anyMatch(Site::isExpected)) {
                    Gaps.noteMisfit(path, "the class has none of the expected methods");
                }
                return isHooked ? Code.write(type) : null;
            }
        } catch (Throwable failure) {
            Gaps.noteMisfit(path, failure.toString());
            Hooks.ignore(failure);
        }
        Edges.skip();
        return null;
    }

    private List<Site> sitesIn(String path) {
        List<Site> sites = new ArrayList<>();
        for (Site site : bySimpleName.getOrDefault(simpleName(path), Collections.emptyList())) {
            if (site.isIn(path)) {
                sites.add(site);
            }
        }
        for (Site site : inPackages) {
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
