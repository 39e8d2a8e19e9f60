package spanfuzz.agent;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** A JDK, and the agents that a service starts with. */
enum Setup {
    THIS_JDK(Jvm::thisJdk, Jvm.AGENT),
    NEWER_JDK(Jvm::newerJdk, Jvm.AGENT),
    BEFORE_OPENTELEMETRY(Jvm::newerJdk, Jvm.AGENT, Setup.OTEL),
    AFTER_OPENTELEMETRY(Jvm::thisJdk, Setup.OTEL, Jvm.AGENT);

    private static final String OTEL = "-javaagent:target/dependency/opentelemetry-javaagent.jar";

    private final Supplier<Path> jdk;
    private final List<String> agents;

    Setup(Supplier<Path> jdk, String... agents) {
        this.jdk = jdk;
        this.agents = List.of(agents);
    }

    Path jdk() {
        return jdk.get();
    }

    boolean hasOpenTelemetry() {
        return agents.contains(OTEL);
    }

    Jvm launch(String... arguments) throws IOException {
        Map<String, String> silent =
                Map.of("OTEL_TRACES_EXPORTER", "none", "OTEL_METRICS_EXPORTER", "none", "OTEL_LOGS_EXPORTER", "none");
        return new Jvm(jdk(), silent, Stream.concat(agents.stream(), Stream.of(arguments)).toList());
    }
}
