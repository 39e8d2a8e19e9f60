package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.eclipse.paho.mqttv5.client.MqttClient;
import org.eclipse.paho.mqttv5.common.MqttException;
import org.eclipse.paho.mqttv5.common.MqttMessage;
import org.eclipse.paho.mqttv5.common.packet.MqttProperties;
import org.eclipse.paho.mqttv5.common.packet.UserProperty;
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
import org.junit.jupiter.params.provider.ValueSource;
import spanfuzz.agent.span.Tag;

/** The shaded jar against grpc-java, Paho with Mosquitto, SOFA Bolt, and H2 with and without a pool. */
@ParameterizedClass
@EnumSource(names = {"THIS_JDK", "BEFORE_OPENTELEMETRY"})
class ProtocolsTest {
    private static Broker broker;
    private static Jvm jvm;
    private static MqttClient publisher;

    @Parameter
    private Setup setup;
    private Fuzzer fuzzer;
    private Server server;

    @BeforeParameterizedClassInvocation
    static void launch(Setup setup) throws IOException, MqttException {
        jvm = null;
        broker = new Broker();
        publisher = new MqttClient(broker.url(), "test", null);
        publisher.connect();
        String classPath = "../protocols/target/protocols.jar" + File.pathSeparator + "../protocols/target/dependency/*";
        jvm = setup.launch("-Dlogging.path=target/bolt-logs", "-cp", classPath, "example.protocols.Service", broker.url());
    }

    @AfterParameterizedClassInvocation
    static void stop() throws MqttException {
        try (Broker last = broker; Jvm service = jvm) {
            publisher.disconnect();
            publisher.close();
        }
    }

    @BeforeEach
    void subscribe() throws IOException {
        fuzzer = new Fuzzer(jvm.agentPort());
        server = new Server(jvm.url(""), fuzzer);
    }

    @AfterEach
    void noSpanIsLeftOver() throws IOException {
        try (Fuzzer last = fuzzer) {
            assertEquals(0, last.sync().skipped());
            assertEquals(List.of(), last.unclaimed());
        }
    }

    /** The span that the caller's one call opened. */
    private Fuzzer.Seen callee(Fuzzer.Seen caller) throws IOException {
        assertEquals(1, caller.calls().size(), caller.calls()::toString);
        return fuzzer.settled(new Tag(0, caller.serial(), caller.calls().get(0).call(), 0));
    }

    private static Set<String> words(String words) {
        return words == null ? Set.of() : Set.of(words.split(" "));
    }

    @ParameterizedTest
    @CsvSource({"unary/red, One, 200, red,", "fresh/red, One, 200, red,", "unary/later, One, 200, green,",
        "unary/refuse, One, 404,,", "unary/throw, One, 500, fail,", "unknown/red, None, 405,,",
        "stream/red, Many, 200, red green, blue", "cancel/red, Many, 499, red blue, blue"})
    void grpcCallIsOneSpan(String path, String method, int status, String served, String listened) throws IOException {
        Fuzzer.Seen caller = server.trace("/grpc/" + path);
        Fuzzer.Seen callee = callee(caller);
        assertEquals(new Fuzzer.Call(callee.call(), callee.span(), "grpc", "/example.Works/" + method, status, ""),
                caller.calls().get(0));
        assertEquals(status, callee.status());
        assertEquals(words(served), Server.landmarks(callee));
        assertEquals(words(listened), Server.landmarks(caller));
        assertEquals(status == 500 ? 1 : 0, callee.panics().size());
        assertEquals(status == 500 ? 1 : 0, callee.errorSites().size());
    }

    @ParameterizedTest
    @CsvSource({"throw, 500, Work.fail(", "unavailable, 503, Rpc.one("})
    void grpcErrorHasItsSite(String work, int status, String frame) throws IOException {
        Fuzzer.ErrorSite site = callee(server.trace("/grpc/unary/" + work)).errorSites().get(0);
        assertEquals(status, site.status());
        assertTrue(site.stack().contains(frame), site::stack);
    }

    @Test
    void grpcCallsOnOneChannelAreKeptApart() throws IOException {
        List<String> colours = List.of("red", "green");
        List<Tag> tags = Stream.generate(fuzzer::newTag).limit(16).toList();
        List<CompletableFuture<HttpResponse<String>>> responses = new ArrayList<>();
        for (Tag tag : tags) {
            responses.add(Jvm.send(server.url() + "/grpc/unary/" + colours.get(responses.size() % 2), tag));
            Jvm.send(server.url() + "/grpc/stream/blue", null);
        }
        for (int at = 0; at < tags.size(); at++) {
            Fuzzer.Seen caller = server.check(tags.get(at), responses.get(at).join());
            assertEquals(Set.of(), Server.landmarks(caller));
            assertEquals(Set.of(colours.get(at % 2)), Server.landmarks(callee(caller)));
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void grpcCallThatWaitedIsNotOfTheRequestThatStartsIt(boolean tagged) throws IOException {
        Tag owner = tagged ? fuzzer.newTag() : null;
        HttpResponse<String> held = Jvm.send(server.url() + "/grpc/hold/red", owner).join();
        Tag other = fuzzer.newTag();
        HttpResponse<String> released = Jvm.send(server.url() + "/grpc/release/all", other).join();
        assertEquals("RED", released.body());
        Fuzzer.Seen bystander = server.check(other, released);
        assertEquals(List.of(), bystander.calls());
        assertEquals(Set.of(), Server.landmarks(bystander));
        if (tagged) {
            Fuzzer.Seen caller = server.check(owner, held);
            assertEquals(Set.of("blue"), Server.landmarks(caller));
            assertEquals(Set.of("red"), Server.landmarks(callee(caller)));
        }
    }

    @Test
    void grpcCallThatReachesNobodyHasAnError() throws IOException {
        Fuzzer.Call call = server.trace("/grpc/deaf/red").calls().get(0);
        assertEquals(0, call.status());
        assertTrue(call.error().contains("Connect"), call::error);
    }

    @Test
    void grpcMessagesAreCopiedOnBothSides() throws IOException {
        Fuzzer.Seen caller = server.trace("/grpc/unary/red", Tag.PAYLOADS);
        Fuzzer.Seen callee = callee(caller);
        String type = "application/x-protobuf";
        for (Fuzzer.Seen side : List.of(caller, callee)) {
            assertEquals(List.of(new Fuzzer.Payload(callee.call(), side == callee, "grpc", "/example.Works/One",
                    type, "\n\3red", type, "\n\3RED")), side.payloads("grpc"));
        }
    }

    private static void publish(String topic, String work, Tag tag) throws MqttException {
        MqttProperties properties = new MqttProperties();
        if (tag != null) {
            properties.setUserProperties(List.of(new UserProperty(Tag.BAGGAGE, tag.baggage(List.of("first=1")))));
        }
        publisher.publish(topic, new MqttMessage(work.getBytes(StandardCharsets.UTF_8), 0, false, properties));
    }

    @ParameterizedTest
    @ValueSource(strings = {"v3", "v5"})
    void announcedMessagesAreTaggedInOrderAndOnce(String topic) throws Exception {
        Tag first = fuzzer.expect(topic, "red", 0);
        Tag second = fuzzer.expect(topic, "red", Tag.COMPARISONS);
        Tag last = fuzzer.expect(topic, "green", 0);
        for (String work : List.of("blue", "red", "red", "red", "green")) {
            publish(topic, work, null);
        }
        Fuzzer.Seen seen = fuzzer.report(any -> true);
        assertEquals(List.of(first.serial, 1L, 200), List.of(seen.serial(), seen.call(), seen.status()));
        assertEquals(Set.of("red"), Server.landmarks(seen));
        assertTrue(fuzzer.settled(second).comparisons().contains("2 red green"));
        assertEquals(Set.of("green"), Server.landmarks(fuzzer.settled(last)));
    }

    @Test
    void messageCarriesItsTagThroughAPublisher() throws Exception {
        Tag tag = fuzzer.newTag(Tag.PAYLOADS);
        publish("relay", "throw", tag);
        Fuzzer.Seen relay = fuzzer.settled(tag);
        Fuzzer.Seen worker = callee(relay);
        assertEquals(new Fuzzer.Call(worker.call(), 0, "mqtt", "PUBLISH v5", 200, ""), relay.calls().get(0));
        assertEquals(List.of("throw", "throw"), relay.payloads("mqtt").stream().map(Fuzzer.Payload::request).toList());
        assertEquals(List.of(200, 500), List.of(relay.status(), worker.status()));
        Server.assertPlantedPanic(worker, "Work.fail(");

        // The service publishes with the same properties again, which must not have kept the tag.
        Tag announced = fuzzer.expect("v5", "red", 0);
        publish("relay", "red", null);
        assertEquals(announced.serial, fuzzer.report(any -> true).serial());
    }

    @ParameterizedTest
    @CsvSource({"sync, red, 200, red", "async, green, 200, green", "sync, throw, 500, fail", "async, throw, 500, fail",
        "nobody, red, 400,"})
    void boltRequestIsASpan(String processor, String work, int status, String served) throws IOException {
        try (BoltClient client = new BoltClient(jvm.url("bolt"))) {
            Tag tag = fuzzer.newTag();
            BoltClient.Response response = client.add(BoltClient.TWO_WAY, 7, processor, work, tag).receive();
            Fuzzer.Seen seen = fuzzer.settled(tag);
            assertEquals(new BoltClient.Response(7, status == 200 ? 0 : 2, "%016x".formatted(seen.span())), response);
            assertEquals(List.of(status, words(served)), List.of(seen.status(), Server.landmarks(seen)));
            assertEquals(status == 500 ? 1 : 0, seen.panics().size());
            assertEquals(seen.panics().stream().map(Fuzzer.Panic::stack).toList(),
                    seen.errorSites().stream().map(Fuzzer.ErrorSite::stack).toList());
        }
    }

    @Test
    void boltRequestsOfOneWriteAreKeptApart() throws IOException {
        try (BoltClient client = new BoltClient(jvm.url("bolt"))) {
            Tag oneWay = fuzzer.newTag();
            Tag twoWay = fuzzer.newTag();
            client.add(BoltClient.ONE_WAY, 1, "async", "red", oneWay).add(BoltClient.TWO_WAY, 2, "sync", "blue", null)
                    .add(BoltClient.TWO_WAY, 3, "async", "green", twoWay);
            for (BoltClient.Response response : List.of(client.receive(), client.receive())) {
                assertEquals(response.id() == 2, response.ack().isEmpty());
            }
            assertEquals(Set.of("red"), Server.landmarks(fuzzer.settled(oneWay)));
            assertEquals(Set.of("green"), Server.landmarks(fuzzer.settled(twoWay)));
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"driver", "pool"})
    void statementsThatRanAreCopiedOnce(String source) throws IOException {
        String path = "/sql/" + source + "/write";
        assertEquals(List.of(), server.trace(path).payloads());
        Tag tag = fuzzer.newTag(Tag.PAYLOADS);
        HttpResponse<String> response = Jvm.send(server.url() + path, tag).join();
        assertEquals("refused 1 9.5 false 2 0.0 true", response.body());
        assertEquals(List.of(
                "insert into items values (?, ?, ?) [1,\"a \\\"mug\\\"\",9.50] []",
                "insert into items values (?, ?, ?) [2,\"a \\\"mug\\\"\",null] []",
                "select * from items order by id [] [{\"ID\":1,\"PRICE\":9.5},{\"ID\":2,\"PRICE\":null}]"),
                server.check(tag, response).payloads("sql").stream().filter(each -> each.operation().contains("items"))
                        .map(each -> each.operation() + " " + each.request() + " " + each.response()).toList());
    }

    @Test
    void statementThatWasPreparedEarlierIsCopiedUpToTheLimit() throws IOException {
        Fuzzer.Payload query = server.trace("/sql/pool/cached", Tag.PAYLOADS).payloads("sql").get(0);
        assertEquals("select x from system_range(1, ?) [100]", query.operation() + " " + query.request());
        assertTrue(query.response().endsWith("{\"X\":15},{\"X\":16}]"), query::response);
    }
}
