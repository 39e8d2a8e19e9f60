package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Scanner;
import java.util.Set;
import java.util.regex.MatchResult;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.AfterParameterizedClassInvocation;
import org.junit.jupiter.params.BeforeParameterizedClassInvocation;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.FieldSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.Tag;

/** The shaded jar against real servers, pools, clients and loggers: on two JDKs, and beside OpenTelemetry. */
@ParameterizedClass
@EnumSource
class LibrariesTest {
    static final List<String> CLIENTS = List.of(
            "urlconnection", "jdk", "jdk-async", "apache4", "apache5", "apache5-async", "okhttp", "okhttp-async");

    private static Jvm jvm;
    private static Path jdk;

    @Parameter
    private Setup setup;
    private Fuzzer fuzzer;
    private Server server;

    @BeforeParameterizedClassInvocation
    static void launch(Setup setup) throws IOException {
        jvm = null;
        jdk = setup.jdk();
        String classPath = "../libraries/target/libraries.jar" + File.pathSeparator + "../libraries/target/dependency/*";
        jvm = setup.launch("-cp", classPath, "example.libraries.Service");
    }

    @AfterParameterizedClassInvocation
    static void stop() {
        if (jvm != null) {
            jvm.close();
        }
    }

    @BeforeEach
    void subscribe() throws IOException {
        fuzzer = new Fuzzer(jvm.agentPort());
        server = new Server(jvm.url(""), fuzzer);
    }

    @AfterEach
    void nothingWasSkipped() throws IOException {
        try (Fuzzer last = fuzzer) {
            last.assertAllHooksFit();
            assertEquals(0, last.sync().skipped());
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"jakarta", "javax", "netty"})
    void serverOpensSpans(String name) throws IOException {
        new Server(jvm.url(name), fuzzer).assertConforms();
    }

    @Test
    void undertowOpensSpansWithAndWithoutServlets() throws IOException {
        Server undertow = new Server(jvm.url("undertow"), fuzzer);
        assertEquals(Set.of("red"), Server.landmarks(undertow.trace("/red")));
        assertEquals(422, undertow.trace("/refuse").status());
        undertow.assertReportsWhereTheStatusWasSet();
        undertow.assertIsolatesAsynchronousRequests();
        for (String path : List.of("", "/handler")) {
            undertow.assertIsolates(path + "/", 16);
            Server.assertPlantedPanic(undertow.trace(path + "/throw"), "Work.fail(");
        }
    }

    @Test
    void exceptionMapperHidesNothing() throws IOException {
        Server jersey = new Server(jvm.url("jersey"), fuzzer);
        jersey.assertReportsWhereTheStatusWasSet();
        Fuzzer.Seen failed = jersey.trace("/work/throw");
        Server.assertPlantedPanic(failed, "Work.fail(");
        assertFalse(failed.methodsBeforeError().contains("toResponse"));
        Server.assertHandled(jersey.trace("/work/divide"), "ArithmeticException", "Work.divide(");
    }

    @Test
    void routesOfARootResourceAreListedAndThoseOfASubResourceAreNot() throws IOException {
        new Server(jvm.url("jersey"), fuzzer).trace("/parts/first");
        assertEquals(List.of("GET /unavailable []", "GET /work/{name} []"),
                fuzzer.describe(1).routes().stream().filter(route -> route.matches(".*/(unavailable|work|first).*"))
                        .distinct().sorted().toList());
    }

    @Test
    void runtimeErrorIsReportedUnlessItsOwnTypeIsCaught() throws IOException {
        for (int status : List.of(200, 400, 500)) {
            Server.assertHandled(server.trace("/catch/divide/" + status), "ArithmeticException", "Work.divide(");
        }
        assertEquals(List.of(), server.trace("/catch/throw/400").handled());
        assertEquals(List.of(), server.trace("/expect").handled());
    }

    @Test
    void statusThatIsSetInACatchBlockHasTheExceptionsSite() throws IOException {
        String caught = server.trace("/catch/throw/500").errorSites().get(0).stack();
        assertTrue(caught.startsWith("java.lang.IllegalStateException: planted\n\tat example.libraries.Work.fail("), caught);
        String unrelated = server.trace("/ignore/throw").errorSites().get(0).stack();
        assertTrue(unrelated.contains("Service.handle(") && !unrelated.contains("planted"), unrelated);
    }

    @Test
    void nettyKeepsPipelinedRequestsApart() throws IOException {
        Tag tag = fuzzer.newTag();
        String requests = "GET /green HTTP/1.1\r\n\r\nPOST /red HTTP/1.1\r\nbaggage: " + tag.baggage(List.of())
                + "\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\nGET /refuse HTTP/1.1\r\n\r\n";
        try (Socket socket = new Socket("127.0.0.1", URI.create(jvm.url("netty")).getPort())) {
            socket.setSoTimeout(Fuzzer.PATIENCE_MILLIS);
            socket.getOutputStream().write(requests.getBytes(StandardCharsets.US_ASCII));
            Scanner responses = new Scanner(socket.getInputStream(), StandardCharsets.US_ASCII);
            List<String> order = responses.findAll("HTTP/1.1 \\d{3} |" + Tag.ACK).limit(4).map(MatchResult::group).toList();
            assertEquals(List.of("HTTP/1.1 200 ", "HTTP/1.1 200 ", Tag.ACK, "HTTP/1.1 422 "), order);
            assertEquals(Set.of("red"), Server.landmarks(fuzzer.settled(tag)));
        }
    }

    @Test
    void jdkServerReportsAnExceptionBeforeItHangsUp() throws IOException {
        Tag tag = fuzzer.newTag();
        assertTrue(Jvm.send(server.url() + "/throw", tag).handle((response, failure) -> failure != null).join());
        fuzzer.sync();
        assertFalse(fuzzer.unclaimed().isEmpty());
        Fuzzer.Seen seen = fuzzer.report(tag);
        assertEquals(0, seen.status());
        Server.assertPlantedPanic(seen, "Work.fail(");
    }

    static Stream<String> ways() {
        return Stream.of("execute", "submit", "priority", "schedule", "timer", "forkjoin", "stream", "future", "delayed",
                "thread", "subclass", "queue", "workers", "handoff", "pooled", "virtual")
                .filter(way -> !way.equals("virtual") || Jvm.hasVirtualThreads(jdk));
    }

    @ParameterizedTest
    @MethodSource("ways")
    void spanFollowsItsOwnTasksOnly(String way) throws IOException {
        server.assertIsolates("/task/" + way + "/", 16);
    }

    @Test
    void exceptionThatEndsAThreadIsAPanic() throws IOException {
        for (String way : ways().filter(Set.of("execute", "thread", "virtual")::contains).toList()) {
            Server.assertPlantedPanic(server.trace("/task/" + way + "/throw"), "Work.fail(");
        }
    }

    @Test
    void stageBelongsToTheRequestThatAddedIt() throws IOException {
        Tag waiter = fuzzer.newTag();
        Jvm.send(server.url() + "/late/stage", waiter).join();
        Fuzzer.Seen first = fuzzer.report(waiter);
        assertEquals(Report.MORE, first.flags());
        assertEquals(Set.of(), Server.landmarks(server.trace("/late/open")));

        Fuzzer.Seen late = fuzzer.report(waiter);
        assertEquals(List.of(Report.LATE, 0, first.span()), List.of(late.flags(), late.status(), late.span()));
        assertEquals(Set.of("red"), late.methods());
    }

    @Test
    void endlessTaskIsCutOffByTheLingerTime() throws IOException {
        try (Fuzzer hasty = new Fuzzer(jvm.agentPort(), -2, "", 50)) {
            Tag tag = hasty.newTag();
            Jvm.send(server.url() + "/late/periodic", tag).join();
            assertEquals(Report.MORE, hasty.report(tag).flags());
            assertEquals(Report.LATE, hasty.report(tag).flags());
            hasty.sync();
            assertEquals(List.of(), hasty.unclaimed());
        }
    }

    @Test
    void cancelledTaskIsNotWaitedFor() throws IOException {
        assertEquals(0, server.trace("/late/cancelled").flags());
    }

    @ParameterizedTest
    @FieldSource("CLIENTS")
    void clientTagsEachRedirect(String client) throws IOException {
        Tag tag = fuzzer.newTag();
        String target = server.url() + "/redirect?secret=1";
        HttpResponse<String> response = Jvm.send(server.url() + "/call/" + client + "?" + target, tag).join();
        Fuzzer.Seen seen = server.check(tag, response);
        assertEquals(Set.of("green"), Server.landmarks(seen));

        String host = server.url().substring("http://".length());
        assertEquals(List.of("GET " + host + "/redirect 302", "GET " + host + "/headers 200"),
                seen.calls().stream().map(call -> call.operation() + " " + call.status() + call.error()).toList());
        for (Fuzzer.Call call : seen.calls()) {
            assertNotEquals(tag.call, call.call());
            assertEquals(call.call(), fuzzer.report(callee -> callee.span() == call.ack()).call());
        }

        List<String> arrived = response.body().lines().toList();
        Tag last = new Tag(tag.prefix, tag.serial, seen.calls().get(1).call(), 0);
        // OpenTelemetry writes the members that came in over the service's own.
        String kept = setup.hasOpenTelemetry() ? "(?!.*spanfuzz.*spanfuzz).+" : "tenant=ada";
        assertTrue(arrived.get(0).matches(kept + "," + last.baggage(List.of())), arrived::toString);
        assertTrue(arrived.get(1).matches(tag.traceparent().substring(0, 36) + "\\w{16}-\\w\\w"), arrived::toString);
        assertEquals("null", arrived.get(2), "the service sees no acknowledgement");
    }

    @ParameterizedTest
    @FieldSource("CLIENTS")
    void clientReportsARefusedConnection(String client) throws IOException {
        try (Socket deaf = new Socket()) {
            deaf.bind(new InetSocketAddress("127.0.0.1", 0));
            String host = "127.0.0.1:" + deaf.getLocalPort();
            List<Fuzzer.Call> calls = server.trace("/call/" + client + "?http://" + host + "/x").calls();
            assertFalse(calls.isEmpty());
            for (Fuzzer.Call call : calls) {
                assertEquals(List.of("GET " + host + "/x", 0, 0L), List.of(call.operation(), call.status(), call.ack()));
                assertTrue(call.error().contains("Connect"), call::error);
            }
        }
    }

    @ParameterizedTest
    @FieldSource("CLIENTS")
    void clientPassesOnATagWithNoSubscriberAndInventsNone(String client) {
        Tag tag = new Tag(-1, 2, 3, 0x40);
        String url = server.url() + "/call/" + client + "?" + server.url() + "/headers";
        assertEquals(tag, Tag.find(Jvm.send(url, tag).join().body().lines().findFirst().orElseThrow()));
        assertFalse(Jvm.send(url, null).join().body().contains("spanfuzz"));
    }

    @Test
    void jdkClientAndServerBothCopyTheBodies() throws IOException {
        Fuzzer.Seen caller = server.trace("/relay?" + server.url() + "/echo?now=1", Tag.PAYLOADS);
        long call = caller.calls().get(0).call();
        String host = server.url().substring("http://".length());
        String json = "application/json";
        assertEquals(new Fuzzer.Payload(call, false, "http", "POST " + host + "/echo?now=1", json, "[42]", json, "[42]"),
                caller.payloads().get(1));
        assertEquals("[42]", caller.payloads().get(0).response());
        assertEquals(List.of(new Fuzzer.Payload(call, true, "http", "POST /echo?now=1", json, "[42]", json, "[42]")),
                fuzzer.report(callee -> callee.call() == call).payloads());
        server.assertCopiesBodies();
    }

    @ParameterizedTest
    @CsvSource({"jul, 2, SEVERE", "logback, 2, LoggerFactory", "log4j, 2, LogManager", "fatal, 3, atFatal",
        "log4j1, 2, error", "fatal1, 3, fatal"})
    void errorLogIsReportedWithItsStatement(String logger, int level, String inStatement) throws IOException {
        List<Fuzzer.Log> logs = server.trace("/log/" + logger).logs();
        String file = "example/libraries/Service.java";
        assertEquals(1, logs.size(), logs::toString);
        int line = logs.get(0).line();
        String message = "order 7 lost: java.lang.IllegalStateException: not saved\n"
                + "Caused by: java.io.IOException: disk full";
        String stack = logs.get(0).stack();
        assertEquals(new Fuzzer.Log(level, message, file, line, stack), logs.get(0));
        assertTrue(stack.contains("Caused by: java.io.IOException: disk full\n\tat example.libraries.Service.log("), stack);
        String statement = Files.readAllLines(Path.of("../libraries/src/main/java", file)).get(line - 1);
        assertTrue(statement.contains(inStatement) && statement.contains("lost"), statement);
    }

    @Test
    void errorLogWithNoExceptionHasTheStackOfItsStatement() throws IOException {
        List<String> frames = server.trace("/log/bare").logs().get(0).stack().lines().toList();
        assertTrue(frames.get(0).contains("Service.log(") && frames.get(1).contains("Service.handle("), frames::toString);
    }
}
