package spanfuzz.agent.hooks;

import java.util.Map;

/** Keeps the agent's settings from child processes. A JVM cannot take a variable out of its own environment. */
final class ProcessHooks {
    private static final String OPTIONS = "JAVA_TOOL_OPTIONS";

    private ProcessHooks() {
    }

    static void declare() {
        Hooks.before("java/lang/ProcessBuilder", "start", (builder, arguments) -> clean((ProcessBuilder) builder));
    }

    private static void clean(ProcessBuilder builder) {
        Map<String, String> environment = builder.environment();
        // A service that gives its child another address wants an agent there.
        String listen = environment.get("SPANFUZZ_LISTEN");
        if (listen != null && !listen.equals(System.getenv("SPANFUZZ_LISTEN"))) {
            return;
        }
        environment.keySet().removeIf(name -> name.startsWith("SPANFUZZ_"));
        // A child JVM would print this variable, even if the agent then did nothing.
        String options = environment.getOrDefault(OPTIONS, "");
        String others = options.replaceAll("(?<!\\S)-javaagent:\\S*spanfuzz[^\\s/]*(?!\\S)", "");
        if (others.trim().isEmpty()) {
            environment.remove(OPTIONS);
        } else {
            environment.put(OPTIONS, others.trim());
        }
    }
}
