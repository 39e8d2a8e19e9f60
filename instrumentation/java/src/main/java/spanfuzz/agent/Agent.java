package spanfuzz.agent;

import java.io.IOException;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import spanfuzz.agent.edges.Build;
import spanfuzz.agent.edges.EdgeTransformer;
import spanfuzz.agent.edges.Launch;
import spanfuzz.agent.edges.Selection;
import spanfuzz.agent.hooks.HookTransformer;
import spanfuzz.agent.link.Identity;
import spanfuzz.agent.link.Listener;

/** Reads the settings and starts the parts: the link, the hooks that open spans, and the edges that fill them. */
public final class Agent {
    private static boolean started;

    private Agent() {
    }

    public static void start(String listen, Instrumentation instrumentation)
            throws IOException, UnmodifiableClassException {
        // JAVA_TOOL_OPTIONS and the command line may both name the agent.
        if (started) {
            return;
        }
        started = true;
        try {
            startParts(listen, instrumentation);
        } catch (IOException | RuntimeException failure) {
            HookTransformer.installForProcesses(instrumentation);
            throw failure;
        }
    }

    private static void startParts(String listen, Instrumentation instrumentation)
            throws IOException, UnmodifiableClassException {
        Launch launch = Launch.ofThisProcess();
        Selection selection = new Selection(launch, setting("INCLUDE", ""), setting("EXCLUDE", ""));
        String service = setting("SERVICE", launch.name);
        Identity identity = Identity.load(setting("TLS_CERT", ""), setting("TLS_KEY", ""));
        String given = setting("BUILD", "");
        String build = given.isEmpty() ? Build.ofThisProcess() : given;
        Listener listener = new Listener(listen, service, build, setting("TOKEN", ""), identity);
        try {
            HookTransformer.install(instrumentation);
        } catch (Throwable failure) {
            listener.close();
            throw failure;
        }
        // A transformer that cannot retransform runs first, so other agents' rewriting does not move our keys.
        instrumentation.addTransformer(new EdgeTransformer(selection), false);
        listener.start();
        System.err.println("spanfuzz: agent of " + service + " listens on " + listener.address());
    }

    private static String setting(String name, String otherwise) {
        String value = System.getenv("SPANFUZZ_" + name);
        return value == null || value.isEmpty() ? otherwise : value;
    }
}
