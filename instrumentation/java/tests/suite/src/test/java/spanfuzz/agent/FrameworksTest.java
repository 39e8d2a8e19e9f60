package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import spanfuzz.agent.span.Tag;

/** Reactive frameworks and older JDKs. Each service serves {@code /WAY/WORK}. */
class FrameworksTest {
    private static final int CROWD = 32;
    private static Postgres postgres;

    @FunctionalInterface
    private interface Check {
        void run(Server server) throws IOException;
    }

    @BeforeAll
    static void startDatabase() throws IOException {
        postgres = new Postgres();
    }

    @AfterAll
    static void stopDatabase() throws IOException {
        postgres.close();
    }

    @Test
    void webFlux() throws IOException {
        check(Jvm.thisJdk(), thinJar("webflux", "Service"), List.of("delay", "blocking", "call", "sql"), server -> {
            assertTagsItsCall(server);
            assertEquals(List.of("SET search_path = public [] []",
                            "SELECT $1 AS name, 2 AS unread [\"red\"] [{\"name\":\"red\"}]"),
                    server.trace("/sql/red", Tag.PAYLOADS).payloads("sql").stream()
                            .map(sql -> sql.operation() + " " + sql.request() + " " + sql.response()).toList());
        });
    }

    @Test
    void vertx() throws IOException {
        List<String> ways = List.of("delay", "blocking", "call", "sql", "bus");
        check(Jvm.thisJdk(), thinJar("vertx", "Service"), ways, FrameworksTest::assertTagsItsCall);
    }

    @Test
    void quarkus() throws IOException {
        List<String> jar = List.of("-jar", "../quarkus/target/quarkus-app/quarkus-run.jar");
        check(Jvm.thisJdk(), jar, List.of("blocking", "delay", "emitter"), server -> { });
    }

    @Test
    void kotlinCoroutines() throws IOException {
        List<String> ways = List.of("delay", "blocking", "async", "mutex", "launch");
        check(Jvm.thisJdk(), thinJar("ktor", "ServiceKt"), ways, FrameworksTest::assertReportsWhatItChecks);
    }

    private static void assertReportsWhatItChecks(Server server) throws IOException {
        Fuzzer.Seen seen = server.trace("/check/word", Tag.COMPARISONS);
        List<String> own = List.of("3 word pre", "4 word post", "5 word inner", "6 word Blind", "2 word listed");
        assertTrue(seen.comparisons().containsAll(own), seen.comparisons().toString());
        assertEquals(16, seen.comparisons().stream().filter(each -> each.startsWith("2 word member")).count());
        assertTrue(seen.libraryComparisons().contains("2 word PATCH"), seen.libraryComparisons().toString());
        List<String> required = List.of("1 word a+\\d", "2 word 28/11/32 22h", "2 word 2032.333", "2 word 1");
        assertTrue(seen.requirements().containsAll(required), seen.requirements().toString());
        assertEquals(List.of(), server.trace("/check/word").requirements());
    }

    @ParameterizedTest
    @ValueSource(ints = {8, 11})
    void springBoot2OnAnOlderJdk(int version) throws IOException {
        List<String> ways = List.of("blocking", "forkjoin", "thread", "queue", "call");
        check(Jvm.olderJdk(version), List.of("-jar", "../java8/target/java8.jar"), ways, FrameworksTest::assertTagsItsCall);
    }

    private static List<String> thinJar(String module, String main) {
        String folder = "../" + module + "/target/";
        return List.of("-cp", folder + module + ".jar" + File.pathSeparator + folder + "dependency/*",
                "example." + module + "." + main);
    }

    /** Each way must keep requests apart, and lose no work, tagged or not. An exception after the first way is reported. */
    private static void check(Path jdk, List<String> program, List<String> ways, Check more) throws IOException {
        List<String> arguments = Stream.concat(Stream.of(Jvm.AGENT), program.stream()).toList();
        try (Jvm jvm = new Jvm(jdk, Map.of("DATABASE", postgres.address()), arguments);
                Fuzzer fuzzer = new Fuzzer(jvm.agentPort())) {
            Server server = new Server(jvm.url(""), fuzzer);
            for (String way : ways) {
                long began = System.nanoTime();
                server.assertIsolates("/" + way + "/", CROWD);
                long millis = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began);
                assertTrue(millis < Fuzzer.LINGER_MILLIS, way + " kept a span open for all of its linger time");
            }
            Fuzzer.Seen failed = server.trace("/" + ways.get(0) + "/throw");
            assertEquals(500, failed.status());
            Server.assertPlantedPanic(failed, ".fail(");
            more.run(server);

            fuzzer.assertAllHooksFit();
            for (String way : ways) {
                server.assertIsolates("/" + way + "/", 2);
                List<String> gaps = fuzzer.health().stream().filter(gap -> !gap.contains(" timer: ")).toList();
                assertEquals(List.of(), gaps, way);
            }
        }
    }

    private static void assertTagsItsCall(Server server) throws IOException {
        List<Fuzzer.Call> calls = server.trace("/call/red").calls();
        String host = server.url().substring("http://".length());
        assertEquals(List.of("GET " + host + "/here/blue 200"),
                calls.stream().map(it -> it.operation() + " " + it.status()).toList());
        Fuzzer.Seen callee = server.fuzzer().report(seen -> seen.call() == calls.get(0).call());
        assertEquals(calls.get(0).ack(), callee.span());
    }
}
