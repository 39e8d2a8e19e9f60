package spanfuzz.agent.jdk;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.AccessibleObject;
import java.util.Collections;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/** The module system, where the JDK has one. */
public final class Modules {
    private static Instrumentation instrumentation;

    private Modules() {
    }

    public static void openWith(Instrumentation given) {
        instrumentation = given;
    }

    /** Makes a member accessible. If need be, that opens its package to the agent alone. */
    public static <T extends AccessibleObject> T open(T member, Class<?> owner) throws ReflectiveOperationException {
        if (Jdk.VERSION > 8 && instrumentation != null && isNamed(owner)) {
            Object module = moduleOf(owner);
            String name = owner.getName().substring(0, owner.getName().lastIndexOf('.'));
            Map<String, Set<Object>> opens = Collections.singletonMap(name, Collections.singleton(moduleOf(Modules.class)));
            Instrumentation.class
                    .getMethod("redefineModule", module.getClass(), Set.class, Map.class, Map.class, Set.class, Map.class)
                    .invoke(instrumentation, module, Collections.emptySet(), Collections.emptyMap(), opens,
                            Collections.emptySet(), Collections.emptyMap());
        }
        member.setAccessible(true);
        return member;
    }

    /** The main class of a module that the JVM started with, if its descriptor names one. */
    public static Optional<String> mainClassOf(String name) {
        try {
            Class<?> layer = Class.forName("java.lang.ModuleLayer");
            Object boot = Jdk.call(layer, "boot", null);
            return ((Optional<?>) layer.getMethod("findModule", String.class).invoke(boot, name))
                    .map(module -> Jdk.call(module.getClass(), "getDescriptor", module))
                    .flatMap(descriptor -> (Optional<?>) Jdk.call(descriptor.getClass(), "mainClass", descriptor))
                    .map(String.class::cast);
        } catch (ReflectiveOperationException noModules) {
            return Optional.empty();
        }
    }

    private static boolean isNamed(Class<?> type) {
        Object module = moduleOf(type);
        return (Boolean) Jdk.call(module.getClass(), "isNamed", module);
    }

    private static Object moduleOf(Class<?> type) {
        return Jdk.call(Class.class, "getModule", type);
    }
}
