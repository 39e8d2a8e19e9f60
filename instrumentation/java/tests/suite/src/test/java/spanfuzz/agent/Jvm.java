package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assumptions.abort;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import spanfuzz.agent.span.Tag;

/** A service in a JVM of its own, which has said that it listens. */
final class Jvm implements AutoCloseable {
    static final Path AGENT_JAR = Path.of("../../target/spanfuzz-agent.jar");
    static final String AGENT = "-javaagent:" + AGENT_JAR;
    private static final int FIRST_WITH_VIRTUAL_THREADS = 21;
    private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    private final Process process;
    private final StringBuffer output = new StringBuffer();

    Jvm(Path jdk, Map<String, String> settings, List<String> arguments) throws IOException {
        // The JDK's own classes are verified too, because hooks rewrite some.
        List<String> command = new ArrayList<>(List.of(jdk.resolve("bin/java").toString(), "-Xmx256m",
                "-XX:TieredStopAtLevel=1", "-XX:+UnlockDiagnosticVMOptions", "-XX:+BytecodeVerificationLocal"));
        // A connection that the server closed between two slow tests would cost a client one more attempt.
        command.add("-Dsun.net.httpserver.idleInterval=3600");
        command.addAll(arguments);
        ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
        builder.environment().keySet().removeIf(name -> name.startsWith("SPANFUZZ_"));
        builder.environment().putAll(Map.of("SPANFUZZ_LISTEN", "127.0.0.1:0", "SPANFUZZ_DEBUG", "1"));
        builder.environment().putAll(settings);
        process = builder.start();
        Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));

        CompletableFuture<Void> listening = new CompletableFuture<>();
        Thread reader = new Thread(() -> readOutput(listening));
        reader.setDaemon(true);
        reader.start();
        listening.orTimeout(Fuzzer.PATIENCE_MILLIS, TimeUnit.MILLISECONDS).join();
    }

    static Path thisJdk() {
        return Path.of(System.getProperty("java.home"));
    }

    /** The JDK in {@code NEWER_JAVA_HOME}, or the newest in the usual places. With none, the test is skipped. */
    static Path newerJdk() {
        if (System.getenv("NEWER_JAVA_HOME") != null) {
            return Path.of(System.getenv("NEWER_JAVA_HOME"));
        }
        String home = System.getProperty("user.home");
        Stream<Path> installed = Stream.of("/usr/lib/jvm", "/opt/java", "/Library/Java/JavaVirtualMachines",
                        home + "/.sdkman/candidates/java", home + "/.jdks")
                .map(folder -> Path.of(folder).toFile().listFiles()).flatMap(Stream::ofNullable).flatMap(Stream::of)
                .flatMap(jdk -> Stream.of(jdk.toPath(), jdk.toPath().resolve("Contents/Home")));
        return Stream.concat(Stream.of(thisJdk()), installed).filter(Jvm::hasVirtualThreads)
                .max(Comparator.comparing(Jvm::version)).orElseGet(() -> {
                    String reason = "SKIPPED: no JDK 21 or newer was found; set NEWER_JAVA_HOME to test on one";
                    System.err.println(reason);
                    return abort(reason);
                });
    }

    /** The JDK that scripts/test has installed, or the one in a variable like {@code JAVA_8_HOME}. */
    static Path olderJdk(int version) {
        String variable = "JAVA_" + version + "_HOME";
        Path jdk = Path.of(System.getenv().getOrDefault(variable, "../../../../target/tools/jdk" + version));
        assumeTrue(Files.exists(jdk.resolve("bin/java")), "SKIPPED: set " + variable + " to test on that JDK");
        return jdk;
    }

    static boolean hasVirtualThreads(Path jdk) {
        return version(jdk) >= FIRST_WITH_VIRTUAL_THREADS;
    }

    private static int version(Path jdk) {
        try {
            Matcher found = Pattern.compile("JAVA_VERSION=\"(\\d+)").matcher(Files.readString(jdk.resolve("release")));
            return found.find() ? Integer.parseInt(found.group(1)) : 0;
        } catch (IOException notAJdk) {
            return 0;
        }
    }

    private void readOutput(CompletableFuture<Void> listening) {
        try (BufferedReader lines = process.inputReader()) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                output.append(line).append('\n');
                if (line.startsWith("listening on")) {
                    listening.complete(null);
                }
            }
            listening.completeExceptionally(new AssertionError("the service ended:\n" + output));
        } catch (IOException closed) {
            listening.completeExceptionally(closed);
        }
    }

    String output() {
        return output.toString();
    }

    int agentPort() {
        return portAfter("spanfuzz: agent of \\S+ listens on");
    }

    /** The URL of the server with that name, or of the main one for "". */
    String url(String server) {
        return "http://127.0.0.1:" + portAfter((server + " listening on").strip());
    }

    private int portAfter(String words) {
        Matcher found = Pattern.compile("(?m)^" + words + " 127.0.0.1:(\\d+)$").matcher(output());
        if (!found.find()) {
            throw new AssertionError("no `" + words + "` in:\n" + output);
        }
        return Integer.parseInt(found.group(1));
    }

    /** Sends a GET, with the tag unless it is null. */
    static CompletableFuture<HttpResponse<String>> send(String url, Tag tag) {
        return CLIENT.sendAsync(request(url, tag).build(), HttpResponse.BodyHandlers.ofString());
    }

    static HttpResponse<String> post(String url, Tag tag, String json) {
        HttpRequest request = request(url, tag).header("Content-Type", "application/json; charset=utf-8")
                .POST(HttpRequest.BodyPublishers.ofString(json)).build();
        return CLIENT.sendAsync(request, HttpResponse.BodyHandlers.ofString()).join();
    }

    /** The tag stands in the second of two baggage headers. */
    private static HttpRequest.Builder request(String url, Tag tag) {
        HttpRequest.Builder request = HttpRequest.newBuilder(URI.create(url))
                .timeout(Duration.ofMillis(Fuzzer.PATIENCE_MILLIS));
        if (tag != null) {
            request.header(Tag.TRACEPARENT, tag.traceparent()).header(Tag.BAGGAGE, "first=1")
                    .header(Tag.BAGGAGE, tag.baggage(List.of("second=2")));
        }
        return request;
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
        try {
            Files.writeString(Path.of("target", "jvm-" + process.pid() + ".log"), output);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        assertFalse(output().contains("spanfuzz: a hook failed"), this::output);
    }
}
