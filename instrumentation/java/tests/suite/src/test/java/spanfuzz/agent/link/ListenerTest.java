package spanfuzz.agent.link;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import spanfuzz.agent.Fuzzer;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** The link over real sockets, with subscribers that behave and that do not. */
class ListenerTest {
    private static final String TOKEN = "sesame";
    private static long lastPrefix = 1L << 40;

    private Listener listener;
    private int port;

    @BeforeEach
    void listen() throws IOException {
        listener = new Listener("127.0.0.1:0", "orders", "", TOKEN, null);
        listener.start();
        port = Integer.parseInt(listener.address().split(":")[1]);
    }

    @AfterEach
    void close() throws IOException {
        listener.close();
    }

    private Fuzzer subscribe() throws IOException {
        return new Fuzzer(port, ++lastPrefix, TOKEN, Fuzzer.LINGER_MILLIS);
    }

    private static void assertServed(Fuzzer fuzzer) throws IOException {
        Tag tag = fuzzer.newTag();
        Span span = Span.open(tag);
        span.answer(204);
        span.endHandler();
        assertEquals(204, fuzzer.report(tag).status());
    }

    @ParameterizedTest
    @CsvSource({"0.0.0.0:0, SPANFUZZ_TOKEN must be set", "localhost, write HOST:PORT", "127.0.0.1:70000, write HOST:PORT"})
    void refusesABadAddress(String address, String reason) {
        IOException failure = assertThrows(IOException.class, () -> new Listener(address, "", "", "", null));
        assertTrue(failure.getMessage().contains(reason));
    }

    @Test
    void saysWhenThePortIsTaken() {
        IOException failure = assertThrows(IOException.class, () -> new Listener(listener.address(), "", "", "", null));
        assertTrue(failure.getMessage().startsWith("cannot listen on " + listener.address()));
    }

    @Test
    void refusesAWrongToken() {
        assertEquals("refused 1: wrong token",
                assertThrows(IOException.class, () -> new Fuzzer(port, 1, "sesam", 0)).getMessage());
        assertNull(Subscriber.of(1));
    }

    @Test
    void newSubscriptionReplacesTheOld() throws IOException {
        try (Fuzzer old = subscribe(); Fuzzer replacement = new Fuzzer(port, lastPrefix, TOKEN, 0)) {
            assertServed(replacement);
            assertThrows(IOException.class, old::sync);
            assertServed(replacement);
        }
    }

    @Test
    void closedListenerLeavesNoSubscriber() throws IOException {
        try (Fuzzer fuzzer = subscribe()) {
            assertServed(fuzzer);
            listener.close();
            assertFalse(Subscriber.any());
        }
    }

    @Test
    void slowSubscriberLosesCountedReportsAndHoldsNobodyUp() throws IOException {
        int sent = 2000;
        Report.Log log = new Report.Log(Report.Log.ERROR, "x".repeat(3000), "", 0, "");
        try (Fuzzer slow = subscribe(); Fuzzer other = subscribe()) {
            for (int at = 0; at < sent; at++) {
                Span span = Span.open(slow.newTag());
                for (int logged = 0; logged < 20; logged++) {
                    span.log(log);
                }
                span.endHandler();
            }
            assertServed(other);
            long dropped = slow.sync().dropped();
            assertTrue(dropped > sent / 2, "64 MiB do not fit the queue and the sockets");
            assertEquals(sent, dropped + slow.unclaimed().size());
            assertEquals(Report.MAX_LOGS, slow.unclaimed().get(0).logs().size());
            assertEquals(Report.MAX_TEXT, slow.unclaimed().get(0).logs().get(0).message().length());
        }
    }

    @Test
    void garbageClosesOnlyItsOwnLink() throws IOException {
        Random random = new Random(3);
        try (Fuzzer good = subscribe()) {
            for (int round = 0; round < 50; round++) {
                byte[] garbage = new byte[64];
                random.nextBytes(garbage);
                System.arraycopy(Fuzzer.PREAMBLE, 0, garbage, 0, round % (Fuzzer.PREAMBLE.length + 1));
                try (Socket socket = new Socket("127.0.0.1", port)) {
                    socket.setSoTimeout(Fuzzer.PATIENCE_MILLIS);
                    socket.getOutputStream().write(garbage);
                    assertArrayEquals(Fuzzer.PREAMBLE, socket.getInputStream().readAllBytes());
                }
            }
            assertServed(good);
        }
    }

    @Test
    void silentPeerIsHungUpOn() throws IOException {
        try (Socket socket = new Socket("127.0.0.1", port)) {
            socket.setSoTimeout(Fuzzer.PATIENCE_MILLIS);
            assertArrayEquals(Fuzzer.PREAMBLE, socket.getInputStream().readAllBytes());
        }
    }

    @Test
    void linksAreLimited() throws IOException {
        List<Fuzzer> fuzzers = new ArrayList<>();
        while (fuzzers.size() < 256) {
            fuzzers.add(subscribe());
        }
        assertEquals("refused 2: too many subscribers", assertThrows(IOException.class, this::subscribe).getMessage());
        for (Fuzzer fuzzer : fuzzers) {
            assertServed(fuzzer);
            fuzzer.close();
        }
    }

    @Test
    void waitingSpansAreLimitedAndEndWithTheirSubscriber() throws IOException {
        List<Span> spans = new ArrayList<>();
        try (Fuzzer fuzzer = subscribe()) {
            while (spans.size() <= 16_384) {
                Span span = Span.open(fuzzer.newTag());
                span.beginTask();
                span.endHandler();
                spans.add(span);
            }
            fuzzer.sync();
            assertEquals(16_384, fuzzer.unclaimed().stream().filter(seen -> seen.flags() == Report.MORE).count());
            assertEquals(0, fuzzer.unclaimed().get(16_384).flags());
            // The old subscriber is closed before the new one is greeted.
            new Fuzzer(port, lastPrefix, TOKEN, 0).close();
        }
        assertTrue(spans.stream().noneMatch(Span::beginTask));
    }
}
