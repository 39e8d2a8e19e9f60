package spanfuzz;

import java.io.File;
import java.lang.instrument.Instrumentation;
import java.util.jar.JarFile;
import spanfuzz.agent.Agent;

/** Where the JVM enters the agent. Without {@code SPANFUZZ_LISTEN} it loads nothing more. */
public final class Premain {
    private Premain() {
    }

    public static void premain(String options, Instrumentation instrumentation) {
        String listen = System.getenv("SPANFUZZ_LISTEN");
        if (listen == null || listen.isEmpty()) {
            return;
        }
        try {
            // The JDK's classes call the agent, so it must be on the boot path. The manifest puts it there,
            // unless the jar was renamed.
            if (Premain.class.getClassLoader() != null) {
                File jar = new File(Premain.class.getProtectionDomain().getCodeSource().getLocation().toURI());
                instrumentation.appendToBootstrapClassLoaderSearch(new JarFile(jar));
            }
            Agent.start(listen, instrumentation);
        } catch (Throwable failure) {
            String reason = failure.getMessage() == null ? failure.toString() : failure.getMessage();
            System.err.println("spanfuzz: agent is off: " + reason);
        }
    }
}
