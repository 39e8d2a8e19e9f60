package spanfuzz.agent.jdk;

/** What differs between the JDKs that the agent runs on. It is compiled for Java 8, and reaches the rest by reflection. */
public final class Jdk {
    /** The major version, like 8 or 21. */
    public static final int VERSION =
            Integer.parseInt(System.getProperty("java.specification.version").replaceFirst("^1\\.", ""));
    /** The loader of the JDK's classes that are not on the boot path. Java 8 calls it the extension loader. */
    public static final ClassLoader PLATFORM_LOADER = platformLoader();

    private Jdk() {
    }

    /** Whether the frame's method belongs to the JDK. */
    public static boolean owns(StackTraceElement frame) {
        String name = VERSION == 8 ? frame.getClassName() : (String) call(StackTraceElement.class, "getModuleName", frame);
        return name != null && (name.startsWith("java.") || name.startsWith("jdk.") || name.startsWith("sun."));
    }

    /** Calls a public method that has no parameters, and that this JDK is known to have. */
    static Object call(Class<?> type, String method, Object target) {
        try {
            return type.getMethod(method).invoke(target);
        } catch (ReflectiveOperationException missing) {
            throw new IllegalStateException(missing);
        }
    }

    private static ClassLoader platformLoader() {
        if (VERSION > 8) {
            return (ClassLoader) call(ClassLoader.class, "getPlatformClassLoader", null);
        }
        ClassLoader loader = ClassLoader.getSystemClassLoader();
        while (loader.getParent() != null) {
            loader = loader.getParent();
        }
        return loader;
    }
}
