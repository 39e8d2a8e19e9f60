package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.jar.JarFile;
import java.util.spi.ToolProvider;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import spanfuzz.agent.span.Tag;

/** The agent in services that are packed and started in different ways. */
class PackagingTest {
    @TempDir
    private static Path folder;

    @BeforeAll
    static void compileTheModule() {
        String sources = "src/test/modules/";
        ToolProvider javac = ToolProvider.findFirst("javac").orElseThrow();
        assertEquals(0, javac.run(System.out, System.err, "--release", "17", "-d", folder.toString(),
                "--module-source-path", sources, "--module", "host"));
    }

    private static Jvm launchTheModule(String agent, Map<String, String> settings) throws IOException {
        return new Jvm(Jvm.thisJdk(), settings,
                List.of(agent, "--module-path", folder.resolve("host").toString(), "--module", "host/host.Host"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void springBootFatJar(boolean virtualThreads) throws IOException {
        List<String> arguments = List.of(
                Jvm.AGENT, "-Dspring.threads.virtual.enabled=" + virtualThreads, "-jar", "../spring/target/spring.jar");
        try (Jvm jvm = new Jvm(virtualThreads ? Jvm.newerJdk() : Jvm.thisJdk(), Map.of(), arguments);
                Fuzzer fuzzer = new Fuzzer(jvm.agentPort())) {
            assertEquals("spring", fuzzer.service());
            Server server = new Server(jvm.url(""), fuzzer);
            server.assertConforms();
            Server.assertPlantedPanic(server.trace("/handled"), ".failQuietly(");
            assertTrue(server.trace("/set").errorSites().get(0).stack().contains("Service.set("));
            Server.assertHandled(server.trace("/null"), "NullPointerException", "Service.dereference(");
            Fuzzer.Seen validated = server.trace("/required");
            assertEquals(List.of(400, List.of()), List.of(validated.status(), validated.handled()));

            List<Fuzzer.Log> logs = server.trace("/log").logs();
            assertEquals(List.of("example/spring/Service.java by JUL", "example/spring/Service.java by Log4j"),
                    logs.stream().map(log -> log.file() + " " + log.message()).toList());
            assertTrue(fuzzer.sync().edges() < 50, "the libraries have no probes");
        }
    }

    @Test
    void jarWithAMovedContainer() throws IOException {
        try (Jvm jvm = new Jvm(Jvm.thisJdk(), Map.of(), List.of(Jvm.AGENT, "-jar", "../shaded/target/shaded.jar"));
                Fuzzer fuzzer = new Fuzzer(jvm.agentPort())) {
            new Server(jvm.url(""), fuzzer).assertConforms();
            assertTrue(fuzzer.sync().edges() < 50, "the libraries have no probes");
        }
    }

    @Test
    void totalCountsEveryRequestAndNothingElse() throws IOException {
        List<String> arguments = List.of(Jvm.AGENT, "-jar", "../shaded/target/shaded.jar");
        try (Jvm jvm = new Jvm(Jvm.thisJdk(), Map.of("SPANFUZZ_TOTAL", "1"), arguments)) {
            assertEquals(Optional.empty(), Jvm.send(jvm.url("") + "/async", null).join().headers().firstValue(Tag.ACK));
            try (Fuzzer fuzzer = new Fuzzer(jvm.agentPort())) {
                assertEquals(Set.of("red", "green"), counted(fuzzer));
                new Server(jvm.url(""), fuzzer).trace("/throw");
                assertEquals(Set.of("red", "green", "fail", "errorPage"), counted(fuzzer));
                assertEquals(List.of(), fuzzer.unclaimed());
            }
        }
    }

    private static Set<String> counted(Fuzzer fuzzer) throws IOException {
        return fuzzer.describe(4).total().stream().map(key -> key.function().replace("Service.", ""))
                .filter(name -> !name.contains("doGet") && !name.equals("<init>")).collect(Collectors.toSet());
    }

    @Test
    void patternsChooseOtherClasses() throws IOException {
        Map<String, String> settings = Map.of("SPANFUZZ_INCLUDE", "moved.*", "SPANFUZZ_EXCLUDE", "moved.javax",
                "SPANFUZZ_SERVICE", "orders", "SPANFUZZ_TOKEN", "sesame");
        try (Jvm jvm = new Jvm(Jvm.thisJdk(), settings, List.of(Jvm.AGENT, "-jar", "../shaded/target/shaded.jar"));
                Fuzzer fuzzer = new Fuzzer(jvm.agentPort(), 1, "sesame", 0)) {
            assertEquals("orders", fuzzer.service());
            Tag tag = fuzzer.newTag();
            Jvm.send(jvm.url("") + "/red", tag).join();
            Set<String> files = fuzzer.report(tag).files();
            assertTrue(files.contains("moved/org/eclipse/jetty/servlet/ServletHandler.java"), files::toString);
            assertTrue(files.stream().allMatch(file -> file.startsWith("moved/org/")), files::toString);
            assertEquals(0, fuzzer.sync().skipped());
        }
    }

    @Test
    void namedModuleWithItsOwnLoadersAndARenamedAgent() throws IOException {
        Path renamed = Files.copy(Jvm.AGENT_JAR, folder.resolve("renamed.jar"));
        try (Jvm jvm = launchTheModule("-javaagent:" + renamed, Map.of()); Fuzzer fuzzer = new Fuzzer(jvm.agentPort())) {
            Server server = new Server(jvm.url(""), fuzzer);
            Fuzzer.Seen first = server.trace("/child-first");
            assertEquals(Set.of("host/Host.java", "host/Plugin.java"), first.files());

            Fuzzer.Synced before = fuzzer.sync();
            assertTrue(server.trace("/child-first").files().contains("host/Plugin.java"));
            assertEquals(before, fuzzer.sync(), "a class that is loaded again has the same edges");

            Fuzzer.Seen hidden = server.trace("/isolated");
            assertEquals(List.of(200, Set.of("host/Host.java")), List.of(hidden.status(), hidden.files()));
            assertEquals(1, fuzzer.sync().skipped());
        }
    }

    @ParameterizedTest
    @CsvSource({"SPANFUZZ_LISTEN, '', ''", "SPANFUZZ_LISTEN, 7701, write HOST:PORT",
        "SPANFUZZ_INCLUDE, com.acme:org.shop, names no package"})
    void serviceRunsWithoutAnAgentThatIsOff(String setting, String value, String reason) throws IOException {
        try (Jvm jvm = launchTheModule(Jvm.AGENT, Map.of(setting, value))) {
            assertEquals(200, Jvm.send(jvm.url("") + "/child-first", new Tag(1, 1, 1, 0)).join().statusCode());
            String expected = reason.isEmpty() ? "" : "spanfuzz: agent is off: .*" + reason + ".*\n";
            assertTrue(jvm.output().matches("(Picked up .*\n)*" + expected + "listening on \\S+\n"), jvm::output);
        }
    }

    @Test
    void jarHoldsNoClassThatAServiceCouldAlsoHave() throws IOException {
        try (JarFile jar = new JarFile(Jvm.AGENT_JAR.toFile())) {
            assertFalse(jar.stream().anyMatch(entry -> !entry.getName().matches("(spanfuzz|META-INF)/.*")));
        }
    }
}
