package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.Tag;

/** The fuzzer's end of a link. It decodes frames by the specification, with none of the agent's codec. */
public final class Fuzzer implements AutoCloseable {
    public static final byte[] PREAMBLE = "SPANFUZZ 1\n".getBytes(StandardCharsets.US_ASCII);
    /** Only a test that has failed waits this long. */
    public static final int PATIENCE_MILLIS = 300_000;
    /** The longest that an agent grants. */
    public static final int LINGER_MILLIS = 60_000;
    private static final AtomicLong IDS = new AtomicLong();

    private final long prefix;
    private final Socket socket;
    private final DataInputStream input;
    private final List<Seen> unclaimed = new ArrayList<>();
    private final Described described =
            new Described(new HashMap<>(), new HashMap<>(), new ArrayList<>(), new HashMap<>(), new ArrayList<>(),
                    new HashSet<>(), new HashSet<>());
    private final String service;
    private final List<String> gaps = new ArrayList<>();
    private Synced synced;

    /** A report, with its edges by key, and its comparisons written as {@code KIND LEFT RIGHT}. */
    public record Seen(long serial, long call, long span, int flags, int status, Map<Key, Integer> edges,
            List<Call> calls, List<Log> logs, List<Panic> panics,
            List<String> comparisons, List<Payload> payloads, List<ErrorSite> errorSites,
            List<Panic> handled, List<String> libraryComparisons, List<String> requirements, List<Long> foundRows) {
        /** The methods that had run when the error status was set. */
        public Set<String> methodsBeforeError() {
            return edges.keySet().stream().limit(errorSites.get(0).edgesBefore())
                    .map(key -> key.function().replaceFirst(".*\\.", "")).collect(Collectors.toSet());
        }

        /** The names of the methods that ran, without their classes. */
        public Set<String> methods() {
            return edges.keySet().stream().map(key -> key.function().replaceFirst(".*\\.", "")).collect(Collectors.toSet());
        }

        public List<Payload> payloads(String protocol) {
            return payloads.stream().filter(payload -> payload.protocol.equals(protocol)).toList();
        }

        public Set<String> files() {
            return edges.keySet().stream().map(Key::file).collect(Collectors.toSet());
        }
    }

    public record Key(String file, String function, int line, int column, int ordinal) {
    }

    public record Call(long call, long ack, String protocol, String operation, int status, String error) {
    }

    public record Log(int level, String message, String file, int line, String stack) {
    }

    public record Panic(String message, String stack) {
    }

    public record ErrorSite(int status, int edgesBefore, String stack) {
    }

    public record Payload(long call, boolean served, String protocol, String operation,
            String requestType, String request, String responseType, String response) {
    }

    /** All that the link has told of the program. Constants are by file, strings and integers together. */
    public record Described(Map<Long, Key> keys, Map<String, List<String>> constants, List<List<String>> sets,
            Map<String, String> records, List<String> routes,
            Set<Key> implicit, Set<Key> total) {
    }

    public record Synced(long dropped, long edges, long skipped) {
    }

    public Fuzzer(int port) throws IOException {
        this(port, IDS.incrementAndGet(), "", LINGER_MILLIS);
    }

    public Fuzzer(int port, long prefix, String token, int lingerMillis) throws IOException {
        this.prefix = prefix;
        socket = new Socket("127.0.0.1", port);
        socket.setSoTimeout(PATIENCE_MILLIS);
        socket.setTcpNoDelay(true);
        input = new DataInputStream(new BufferedInputStream(socket.getInputStream()));
        socket.getOutputStream().write(ByteBuffer.allocate(28 + token.length()).put(PREAMBLE)
                .putInt(13 + token.length()).put((byte) 1).putLong(prefix)
                .put((byte) token.length()).put(token.getBytes(StandardCharsets.US_ASCII))
                .put((byte) (lingerMillis | 0x80)).put((byte) (lingerMillis >> 7 | 0x80)).put((byte) (lingerMillis >> 14))
                .array());
        assertArrayEquals(PREAMBLE, input.readNBytes(PREAMBLE.length));
        ByteBuffer answer = frame();
        if (answer.get() != (byte) 0x81) {
            socket.close();
            throw new IOException("refused " + answer.get() + ": " + text(answer));
        }
        service = text(answer);
        assertEquals("java", text(answer));
    }

    public String service() {
        return service;
    }

    public Tag newTag() {
        return newTag(0);
    }

    public Tag newTag(int flags) {
        return new Tag(prefix, IDS.incrementAndGet(), IDS.incrementAndGet(), flags);
    }

    public Described describe(int what) throws IOException {
        socket.getOutputStream().write(new byte[] {0, 0, 0, 2, 3, (byte) what});
        sync();
        return described;
    }

    /** The gaps since the last call, each with its kind first. */
    public List<String> health() throws IOException {
        gaps.clear();
        describe(8);
        return List.copyOf(gaps);
    }

    public void assertAllHooksFit() throws IOException {
        assertEquals(List.of(), health().stream().filter(gap -> !gap.startsWith("1 ")).toList());
    }

    /** Announces a message, and returns the tag that it will have. */
    public Tag expect(String topic, String payload, int flags) throws IOException {
        long digest = 0xcbf29ce484222325L;
        for (byte each : (topic + "\0" + payload).getBytes(StandardCharsets.UTF_8)) {
            digest = (digest ^ each & 0xff) * 0x100000001b3L;
        }
        Tag tag = new Tag(prefix, IDS.incrementAndGet(), 1, flags);
        socket.getOutputStream().write(ByteBuffer.allocate(22).putInt(18).put((byte) 4)
                .putLong(digest).putLong(tag.serial).put((byte) flags).array());
        sync();
        return tag;
    }

    /** The next report of the span that the tag opened. */
    public Seen report(Tag tag) throws IOException {
        return report(seen -> seen.serial == tag.serial && seen.call == tag.call);
    }

    public Seen report(Predicate<Seen> wanted) throws IOException {
        while (unclaimed.stream().noneMatch(wanted)) {
            receive();
        }
        Seen seen = unclaimed.stream().filter(wanted).findFirst().orElseThrow();
        unclaimed.remove(seen);
        return seen;
    }

    /** The first report of the tag's span, with its late one added. Fails if that came only by lingering. */
    public Seen settled(Tag tag) throws IOException {
        Seen first = report(tag);
        if (first.flags == Report.MORE) {
            socket.setSoTimeout(LINGER_MILLIS * 3 / 4);
            Seen late = report(tag);
            socket.setSoTimeout(PATIENCE_MILLIS);
            assertEquals(Report.LATE, late.flags);
            late.edges.forEach((key, hits) -> first.edges.merge(key, hits, Integer::sum));
            first.calls.addAll(late.calls);
            first.logs.addAll(late.logs);
            first.panics.addAll(late.panics);
            first.comparisons.addAll(late.comparisons);
            first.payloads.addAll(late.payloads);
        }
        return first;
    }

    public Synced sync() throws IOException {
        socket.getOutputStream().write(new byte[] {0, 0, 0, 2, 2, 1});
        synced = null;
        while (synced == null) {
            receive();
        }
        return synced;
    }

    /** The reports that have arrived and that nobody asked for. */
    public List<Seen> unclaimed() {
        return unclaimed;
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }

    private ByteBuffer frame() throws IOException {
        return ByteBuffer.wrap(input.readNBytes(input.readInt()));
    }

    private void receive() throws IOException {
        ByteBuffer body = frame();
        switch (body.get() & 0xff) {
            case 0x83 -> {
                for (long left = uint(body); left > 0; left--) {
                    long index = uint(body);
                    Key key = new Key(text(body), text(body), (int) uint(body), (int) uint(body), (int) uint(body));
                    assertNull(described.keys.put(index, key), "a key is sent once");
                }
                for (long left = body.hasRemaining() ? uint(body) : 0; left > 0; left--) {
                    described.implicit.add(key(body));
                }
            }
            case 0x84 -> unclaimed.add(readReport(body));
            case 0x85 -> {
                assertEquals(1, uint(body));
                synced = new Synced(uint(body), uint(body), uint(body));
            }
            case 0x86 -> {
                for (long left = uint(body); left > 0; left--) {
                    List<String> known = described.constants.computeIfAbsent(text(body), file -> new ArrayList<>());
                    known.addAll(texts(body));
                    known.addAll(texts(body));
                }
            }
            case 0x87 -> {
                for (long left = uint(body); left > 0; left--) {
                    text(body);
                    described.sets.add(texts(body));
                }
            }
            case 0x88 -> {
                for (long left = uint(body); left > 0; left--) {
                    assertTrue(described.total.add(key(body)), "an edge of the total is sent once");
                }
            }
            case 0x89 -> {
                for (long left = uint(body); left > 0; left--) {
                    assertTrue(described.records.put(text(body), texts(body) + " " + texts(body)) == null, "sent once");
                }
            }
            case 0x8a -> {
                for (long left = uint(body); left > 0; left--) {
                    String gap = body.get() + " " + text(body);
                    uint(body);
                    gaps.add(gap + ": " + text(body));
                }
            }
            case 0x8b -> {
                for (long left = uint(body); left > 0; left--) {
                    assertTrue(text(body).isEmpty(), "all routes are of one group");
                    described.routes.add(text(body) + " " + texts(body) + text(body));
                }
            }
            default -> throw new AssertionError("a frame of an unknown type");
        }
    }

    private Seen readReport(ByteBuffer body) {
        Seen seen = new Seen(body.getLong(), body.getLong(), body.getLong(), body.get(), (int) uint(body),
                new LinkedHashMap<>(), new ArrayList<>(), new ArrayList<>(), new ArrayList<>(), new ArrayList<>(),
                new ArrayList<>(), new ArrayList<>(), new ArrayList<>(), new ArrayList<>(), new ArrayList<>(),
                new ArrayList<>());
        while (body.hasRemaining()) {
            int kind = body.get();
            long end = uint(body) + body.position();
            for (long left = uint(body); left > 0; left--) {
                switch (kind) {
                    case 1 -> assertNull(seen.edges.put(key(body), body.get() & 0xff), "no two edges share a key");
                    case 2 -> seen.calls.add(new Call(
                            body.getLong(), body.getLong(), text(body), text(body), (int) uint(body), text(body)));
                    case 3 -> seen.logs.add(new Log(body.get(), text(body), text(body), (int) uint(body), ""));
                    case 4 -> seen.panics.add(new Panic(text(body), text(body)));
                    case 5 -> (uint(body) >> 32 == 0 ? seen.comparisons : seen.libraryComparisons)
                            .add(body.get() + " " + text(body) + " " + text(body));
                    case 10 -> seen.requirements.add(body.get() + " " + text(body) + " " + text(body));
                    case 11 -> seen.foundRows.add(body.getLong());
                    case 7 -> seen.errorSites.add(new ErrorSite((int) uint(body), (int) uint(body), text(body)));
                    case 8 -> seen.handled.add(new Panic(text(body), text(body)));
                    case 9 -> {
                        int at = seen.logs.size() - (int) left;
                        Log log = seen.logs.get(at);
                        seen.logs.set(at, new Log(log.level(), log.message(), log.file(), log.line(), text(body)));
                    }
                    default -> seen.payloads.add(new Payload(body.getLong(), body.get() == 1, text(body), text(body),
                            text(body), text(body), text(body), text(body)));
                }
            }
            assertEquals(end, body.position());
        }
        return seen;
    }

    private Key key(ByteBuffer body) {
        Key key = described.keys.get(uint(body));
        assertNotNull(key, "a key comes before its first use");
        return key;
    }

    private static List<String> texts(ByteBuffer body) {
        long count = uint(body);
        return Stream.generate(() -> text(body)).limit(count).toList();
    }

    private static long uint(ByteBuffer body) {
        byte low = body.get();
        return low >= 0 ? low : low & 0x7f | uint(body) << 7;
    }

    private static String text(ByteBuffer body) {
        byte[] bytes = new byte[(int) uint(body)];
        body.get(bytes);
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
