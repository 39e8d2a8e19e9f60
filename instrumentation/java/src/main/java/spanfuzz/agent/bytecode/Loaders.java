package spanfuzz.agent.bytecode;

import spanfuzz.agent.jdk.Jdk;

/** What the agent must know of a class loader before it rewrites one of its classes. */
public final class Loaders {
    private Loaders() {
    }

    /** Whether the loader's classes can call the agent. Some, as in OSGi, hide the boot path. */
    public static boolean seesAgent(ClassLoader loader) {
        try {
            return Class.forName(Loaders.class.getName(), false, loader) == Loaders.class;
        } catch (ClassNotFoundException | LinkageError hidden) {
            return false;
        }
    }

    /** Whether the loader holds the JDK, or the insides of another agent, which also come from the boot path. */
    public static boolean isPlatform(ClassLoader loader) {
        if (loader == null || loader == Jdk.PLATFORM_LOADER) {
            return true;
        }
        if (loader.getClass().getClassLoader() != null) {
            return false;
        }
        String name = loader.getClass().getName();
        return !name.startsWith("java.") && !name.startsWith("javax.") && !name.startsWith("jdk.")
                && !name.startsWith("sun.");
    }
}
