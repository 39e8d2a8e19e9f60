package spanfuzz.agent.link;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import spanfuzz.agent.constants.Constants;
import spanfuzz.agent.edges.Edges.Key;
import spanfuzz.agent.edges.Hits;
import spanfuzz.agent.span.FoundRows;

/** The codec, against the golden frames and against noise. */
class FramesTest {
    private static byte[] golden(String name) throws IOException {
        String text = Files.readString(Path.of("../../../protocol/golden", name + ".hex"));
        return HexFormat.of().parseHex(text.replaceAll("#.*|\\s", ""));
    }

    private static byte[] utf8(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    private static void assertWrites(String name, Consumer<Encoder> write) throws IOException {
        Encoder out = new Encoder(0);
        write.accept(out);
        assertEquals(ByteBuffer.wrap(golden(name)), out.view(), name);
    }

    private static Consumer<Encoder> report(int flags, int status, long[] edges, List<Report.Call> calls,
            List<Report.Log> logs, List<Report.Panic> panics) {
        return out -> out.append(Frames.report(
                new Report(0xfedcba9876543210L, 1, 0xa1a2a3a4a5a6a7a8L, flags, status, edges, calls, logs, panics,
                        List.of(), List.of(), null, List.of())));
    }

    @Test
    void writesTheGoldenFrames() throws IOException {
        assertArrayEquals(golden("preamble"), Frames.PREAMBLE);
        assertWrites("hello-build", out -> Frames.hello(out, "orders", "go", 70_000, "5e1f"));
        assertWrites("refusal", out -> Frames.refusal(out, Frames.WRONG_TOKEN, "wrong token"));
        assertWrites("synced", out -> Frames.synced(out, 300, 7, 70_000, 2));
        Map<Integer, Key> keys = Map.of(
                5, new Key("shop/cart.go", "Cart.Add", 41, 2, 0), 300, new Key("shop/größe.go", "size", 1200, 0, 3));
        assertWrites("keys", out -> Frames.keys(out, List.of(5, 300), keys::get, index -> false));
        assertWrites("keys-implicit", out -> Frames.keys(out, List.of(5, 300), keys::get, index -> index == 300));
        assertWrites("constants", out -> Frames.constants(out,
                new Constants.OfFile("shop/cart.go", List.of("gift", "express"), List.of("-40", "86400"))));
        assertWrites("records", out -> Frames.records(out,
                new Constants.Decoded("Order", List.of("note", "lines"), List.of("text", "[Line"))));
        assertWrites("routes", out -> Frames.routes(out,
                new Constants.Route("api", "PUT /carts/{id}", List.of("dry"), "Order")));
        Report requiring = new Report(0xfedcba9876543210L, 1, 0xa1a2a3a4a5a6a7a8L, 0, 400, new long[0], List.of(), List.of(),
                List.of(), List.of(), List.of(), null, List.of());
        requiring.requirements = List.of(new Report.Requirement(Report.Requirement.PATTERN, "ab", "^\\d+$"));
        requiring.foundRows = List.of(FoundRows.digest("SELECT a1 FROM t WHERE b = 'x'"));
        assertWrites("report-requirements", out -> out.append(Frames.report(requiring)));
        assertWrites("enums", out -> Frames.enums(out, new Constants.EnumSet("Colour", List.of("RED", "GREEN"))));
        assertWrites("total", out -> Frames.total(out, List.of(5, 300)));
    }

    @Test
    void writesTheGoldenReports() throws IOException {
        assertWrites("report-empty", report(0, 404, new long[0], List.of(), List.of(), List.of()));
        assertWrites("report-late", report(Report.LATE, 0, new long[] {Hits.entry(5, 2)}, List.of(), List.of(), List.of()));
        assertWrites("report-full", report(Report.MORE, 500, new long[] {Hits.entry(300, 1000), Hits.entry(5, 1)},
                List.of(new Report.Call(0xc1, 0xb1b2b3b4b5b6b7b8L, "http", "POST pay:80/charges", 201, ""),
                        new Report.Call(0xc2, 0, "http", "GET stock:80/", 0, "refused")),
                List.of(new Report.Log(Report.Log.ERROR, "no stock", "shop/cart.go", 44, "")),
                List.of(new Report.Panic("boom", "Cart.Add\nmain"))));
        List<Report.Comparison> comparisons = List.of(
                new Report.Comparison(700, 1, ByteBuffer.wrap(utf8("-3")), ByteBuffer.wrap(utf8("1000"))),
                new Report.Comparison(9, 3, ByteBuffer.wrap(utf8("basic")), ByteBuffer.wrap(utf8("pre-"))));
        Report.Payload payload = new Report.Payload(0xc1, false, "http", "POST pay:80/charges?now=1",
                "application/json", utf8("{\"amount\":42}"), "text/plain", utf8("ok"));
        assertWrites("report-asked", out -> out.append(Frames.report(new Report(0xfedcba9876543210L, 1, 0xa1a2a3a4a5a6a7a8L,
                0, 200, new long[0], List.of(), List.of(), List.of(), comparisons, List.of(payload), null, List.of()))));
    }

    @Test
    void writesWhereAnErrorCameFrom() throws IOException {
        String stack = "Cart.Add\nmain";
        long[] edges = {Hits.entry(300, 255), Hits.entry(5, 1)};
        assertWrites("report-error-site", failure(500, edges, new Report.ErrorSite(503, 1, stack), List.of()));
        assertWrites("report-handled", failure(400, new long[0], null, List.of(new Report.Panic("boom", stack))));
        List<Report.Log> logs = List.of(new Report.Log(2, "no stock", "shop/cart.go", 44, stack));
        assertWrites("report-log-stack", report(0, 200, new long[0], List.of(), logs, List.of()));
    }

    private static Consumer<Encoder> failure(int status, long[] edges, Report.ErrorSite site, List<Report.Panic> handled) {
        return out -> out.append(Frames.report(new Report(0xfedcba9876543210L, 1, 0xa1a2a3a4a5a6a7a8L, 0, status, edges,
                List.of(), List.of(), List.of(), List.of(), List.of(), site, handled)));
    }

    @Test
    void readsTheGoldenRequests() throws IOException {
        assertEquals(3, ((Frames.Describe) Frames.read(ByteBuffer.wrap(golden("describe")))).what);
        Frames.Expect expect = (Frames.Expect) Frames.read(ByteBuffer.wrap(golden("expect")));
        assertEquals(List.of(Expected.digest("a/b", utf8("hello")), 0xfedcba9876543210L, 1),
                List.of(expect.digest, expect.serial, expect.flags));
    }

    @ParameterizedTest
    @ValueSource(strings = {"subscribe", "subscribe-extended"})
    void readsTheGoldenSubscriptionsOnceTheyAreWhole(String name) throws IOException {
        byte[] bytes = golden(name);
        for (int length = 0; length < bytes.length; length++) {
            assertNull(Frames.read(ByteBuffer.wrap(bytes, 0, length)));
        }
        ByteBuffer input = ByteBuffer.wrap(bytes);
        Frames.Subscribe frame = (Frames.Subscribe) Frames.read(input);
        assertEquals(List.of(0x0123456789abcdefL, "sesame", 1000L),
                List.of(frame.prefix, new String(frame.token, StandardCharsets.UTF_8), frame.lingerMillis));
        assertFalse(input.hasRemaining());
    }

    @Test
    void readsTheGoldenSyncAndAnySerial() throws IOException {
        assertEquals(300, ((Frames.Sync) Frames.read(ByteBuffer.wrap(golden("sync")))).serial);
        Random random = new Random(1);
        for (int round = 0; round < 2000; round++) {
            long serial = random.nextLong() >>> random.nextInt(Long.SIZE);
            Encoder out = new Encoder(0);
            int mark = out.beginFrame(2);
            out.uint(serial).endFrame(mark);
            assertEquals(serial, ((Frames.Sync) Frames.read(out.view())).serial);
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"00000000", "00001001", "ffffffff", "0000000102", "0000000c028080808080808080808000",
        "0000000b01000000000000000105aa"})
    void refusesBadLengthsAndShortBodies(String hex) {
        assertThrows(ProtocolException.class, () -> Frames.read(ByteBuffer.wrap(HexFormat.of().parseHex(hex))));
    }

    @Test
    void noiseIsAFrameOrAProtocolError() {
        Random random = new Random(2);
        for (int round = 0; round < 20_000; round++) {
            byte[] bytes = new byte[5 + random.nextInt(40)];
            random.nextBytes(bytes);
            ByteBuffer input = ByteBuffer.wrap(bytes).putInt(0, bytes.length - 4).put(4, (byte) random.nextInt(7));
            try {
                if (Frames.read(input) instanceof Frames.Subscribe frame) {
                    assertTrue(frame.lingerMillis >= 0 && frame.lingerMillis <= 60_000);
                }
            } catch (ProtocolException refused) {
                assertTrue(bytes[4] >= 1 && bytes[4] <= 4, "a frame of an unknown type is skipped");
            }
            assertFalse(input.hasRemaining());
        }
    }

    @Test
    void textIsCutBetweenCharacters() {
        String text = "aé€b€€é".repeat(3);
        for (int limit = 0; limit < 60; limit++) {
            ByteBuffer bytes = new Encoder(0).text(text, limit).view();
            int length = bytes.get();
            assertTrue(length <= limit && length >= Math.min(limit - 2, 45), "limit " + limit);
            assertTrue(text.startsWith(StandardCharsets.UTF_8.decode(bytes).toString()));
        }
    }
}
