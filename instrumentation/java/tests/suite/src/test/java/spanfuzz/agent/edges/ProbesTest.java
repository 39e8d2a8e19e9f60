package spanfuzz.agent.edges;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import java.util.spi.ToolProvider;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import spanfuzz.agent.Fuzzer;
import spanfuzz.agent.link.Listener;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** Rewritten classes pass the JVM's verifier, compute what they did, and tell their paths apart. */
class ProbesTest {
    private static Listener listener;
    private static Fuzzer fuzzer;
    private static Class<?> shapes;

    @BeforeAll
    static void subscribe() throws IOException, ClassNotFoundException {
        listener = new Listener("127.0.0.1:0", "shapes", "", "", null);
        listener.start();
        fuzzer = new Fuzzer(Integer.parseInt(listener.address().split(":")[1]));
        shapes = new Rewriting(Shapes.class.getProtectionDomain().getCodeSource().getLocation())
                .loadClass(Shapes.class.getName());
    }

    @AfterAll
    static void close() throws IOException {
        fuzzer.close();
        listener.close();
    }

    private static Map<Fuzzer.Key, Integer> run(Class<?> type, String method, int n) throws Exception {
        Tag tag = fuzzer.newTag();
        Span span = Span.open(tag);
        Scope scope = Scope.enter(span);
        try {
            type.getMethod(method, int.class).invoke(null, n);
        } finally {
            scope.leave();
            span.endHandler();
        }
        return fuzzer.report(tag).edges();
    }

    @ParameterizedTest
    @ValueSource(strings = {"missingElse", "fallThrough", "sparseSwitch", "handlers", "halfBuiltObjects"})
    void eachPathHasAnEdgeOfItsOwn(String method) throws Exception {
        List<Set<Fuzzer.Key>> paths = new ArrayList<>();
        for (int n = 0; n < 3; n++) {
            assertEquals(Shapes.class.getMethod(method, int.class).invoke(null, n),
                    shapes.getMethod(method, int.class).invoke(null, n));
            paths.add(run(shapes, method, n).keySet());
        }
        assertEquals(3, new HashSet<>(paths).size(), paths::toString);
    }

    @Test
    void loopCountsItsRoundsAndNamesItsLines() throws Exception {
        assertEquals(List.of(1, 255, 1), List.copyOf(run(shapes, "loop", 300).values()));
        Map<Fuzzer.Key, Integer> edges = run(shapes, "loop", 7);
        assertEquals(List.of(1, 7, 1), List.copyOf(edges.values()));

        List<String> statements = new ArrayList<>();
        for (Fuzzer.Key key : edges.keySet()) {
            assertEquals("Shapes.loop", key.function());
            statements.add(Files.readAllLines(Path.of("src/test/java", key.file())).get(key.line() - 1).strip());
        }
        assertEquals(List.of("int sum = 0;", "sum += round;", "return sum;"), statements);
    }

    @Test
    void threadThatRecordsNothingRunsACopyWithTheSameResult() throws Exception {
        assertTrue(shapes.getDeclaredMethod("loop$plain", int.class).isSynthetic());
        assertEquals(Shapes.loop(300), shapes.getMethod("loop", int.class).invoke(null, 300));
    }

    @Test
    void onlyAWayWithNoCodeOfItsOwnIsImplicit() throws Exception {
        Fuzzer.Described described = fuzzer.describe(2);
        assertEquals(fuzzer.sync().edges(), described.keys().size());
        assertTrue(described.implicit().stream().anyMatch(key -> key.function().equals("Shapes.missingElse")));
        assertFalse(described.implicit().stream().anyMatch(key -> key.function().matches("Shapes.(loop|handlers)")));
    }

    @Test
    void methodThatWouldGrowTooLargeRunsAsItIs(@TempDir Path folder) throws Exception {
        Path source = Files.writeString(folder.resolve("Large.java"), "public class Large { static void small() {}"
                + " public static void large(int n) { " + "if (n == 3) n++;".repeat(6000) + " small(); } }");
        assertEquals(0, ToolProvider.findFirst("javac").orElseThrow().run(System.out, System.err, source.toString()));
        long skipped = fuzzer.sync().skipped();
        Class<?> large = new Rewriting(folder.toUri().toURL()).loadClass("Large");
        assertEquals(List.of("Large.small"), run(large, "large", 3).keySet().stream().map(Fuzzer.Key::function).toList());
        assertEquals(skipped + 1, fuzzer.sync().skipped());
    }

    @Test
    void unreadableClassIsLeftAloneAndCounted() throws IOException {
        long skipped = fuzzer.sync().skipped();
        EdgeTransformer transformer = new EdgeTransformer(new Selection(new Launch("", "", "", Set.of()), "*", ""));
        assertNull(transformer.transform(getClass().getClassLoader(), "a/Broken", null, null, new byte[] {1, 2, 3}));
        assertEquals(skipped + 1, fuzzer.sync().skipped());
    }

    /** Kotlin's and several generations of javac's output, by the thousand. */
    @Test
    void realLibrariesStillVerify() throws IOException {
        File[] jars = new File("../libraries/target/dependency").listFiles();
        List<URL> urls = new ArrayList<>();
        for (File jar : jars) {
            urls.add(jar.toURI().toURL());
        }
        int verified = 0;
        try (Rewriting loader = new Rewriting(urls.toArray(URL[]::new))) {
            for (File file : jars) {
                if (file.getName().matches("(kotlin|okhttp|okio|httpclient-|commons|jetty-server|netty-codec).*")) {
                    try (JarFile jar = new JarFile(file)) {
                        verified += jar.stream().map(JarEntry::getName).filter(name -> name.matches("[^-]*\\.class"))
                                .filter(name -> links(loader, name)).count();
                    }
                }
            }
        }
        assertTrue(verified > 2000, "only " + verified);
        assertEquals(fuzzer.sync().edges(), fuzzer.describe(3).keys().size(), "an answer of many batches precedes Synced");
    }

    /** Listing a class's methods links it, which verifies it. A VerifyError fails the test. */
    private static boolean links(ClassLoader loader, String entry) {
        try {
            loader.loadClass(entry.replaceFirst("\\.class$", "").replace('/', '.')).getDeclaredMethods();
            return true;
        } catch (ClassNotFoundException | NoClassDefFoundError optionalDependency) {
            return false;
        }
    }
}
