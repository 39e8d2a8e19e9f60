package spanfuzz.agent.link;

import java.net.ProtocolException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.IntPredicate;
import java.util.stream.Collectors;
import spanfuzz.agent.constants.Constants;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.edges.Hits;
import spanfuzz.agent.span.Health;

/** The protocol's frames: reads the fuzzer's, and writes the agent's. */
final class Frames {
    static final byte[] PREAMBLE = "SPANFUZZ 1\n".getBytes(StandardCharsets.US_ASCII);
    static final int MAX_INCOMING = 4096;
    static final int WRONG_TOKEN = 1;
    static final int TOO_MANY_SUBSCRIBERS = 2;
    static final int WRONG_USER = 3;

    private static final int SUBSCRIBE = 0x01;
    private static final int SYNC = 0x02;
    private static final int DESCRIBE = 0x03;
    private static final int EXPECT = 0x04;
    private static final int HELLO = 0x81;
    private static final int REFUSAL = 0x82;
    private static final int KEYS = 0x83;
    private static final int REPORT = 0x84;
    private static final int SYNCED = 0x85;
    private static final int CONSTANTS = 0x86;
    private static final int ENUMS = 0x87;
    private static final int TOTAL = 0x88;
    private static final int HEALTH = 0x8a;
    private static final int RECORDS = 0x89;
    private static final int ROUTES = 0x8b;

    private static final int EDGES = 1;
    private static final int CALLS = 2;
    private static final int LOGS = 3;
    private static final int PANICS = 4;
    private static final int COMPARISONS = 5;
    private static final int PAYLOADS = 6;
    private static final int ERROR_SITE = 7;
    private static final int HANDLED = 8;
    private static final int LOG_STACKS = 9;
    private static final int REQUIREMENTS = 10;
    private static final int FOUND_ROWS = 11;
    /** Set in the site of a comparison that a dependency makes. */
    private static final long IN_LIBRARY = 1L << 32;

    private static final int MAX_LINGER_MILLIS = 60_000;
    private static final int MAX_HITS = 255;
    /** So many keys fit a frame, even if every name has the greatest length. */
    private static final int KEYS_PER_FRAME = 512;

    /** A frame from the fuzzer. */
    interface Incoming {
    }

    static final class Subscribe implements Incoming {
        final long prefix;
        final byte[] token;
        final long lingerMillis;

        Subscribe(long prefix, byte[] token, long lingerMillis) {
            this.prefix = prefix;
            this.token = token;
            this.lingerMillis = lingerMillis;
        }
    }

    static final class Sync implements Incoming {
        final long serial;

        Sync(long serial) {
            this.serial = serial;
        }
    }

    static final class Describe implements Incoming {
        final int what;

        Describe(int what) {
            this.what = what;
        }
    }

    static final class Expect implements Incoming {
        final long digest;
        final long serial;
        final int flags;

        Expect(long digest, long serial, int flags) {
            this.digest = digest;
            this.serial = serial;
            this.flags = flags;
        }
    }

    static final class Unknown implements Incoming {
    }

    private Frames() {
    }

    /** Takes the next frame from the input, or returns null and takes nothing if it is not all there yet. */
    static Incoming read(ByteBuffer input) throws ProtocolException {
        if (input.remaining() < Integer.BYTES) {
            return null;
        }
        int length = input.getInt(input.position());
        if (length < 1 || length > MAX_INCOMING) {
            throw new ProtocolException("a frame of " + Integer.toUnsignedString(length) + " bytes");
        }
        if (input.remaining() < Integer.BYTES + length) {
            return null;
        }
        ByteBuffer body = input.slice();
        body.position(Integer.BYTES).limit(Integer.BYTES + length);
        input.position(input.position() + Integer.BYTES + length);
        try {
            switch (body.get()) {
                case SUBSCRIBE:
                    return new Subscribe(body.getLong(), text(body), atMost(uint(body), MAX_LINGER_MILLIS));
                case SYNC:
                    return new Sync(uint(body));
                case DESCRIBE:
                    return new Describe(body.get() & 0xff);
                case EXPECT:
                    return new Expect(body.getLong(), body.getLong(), body.get() & 0xff);
                default:
                    return new Unknown();
            }
        } catch (BufferUnderflowException early) {
            throw new ProtocolException("a frame that ends early");
        }
    }

    private static long uint(ByteBuffer body) throws ProtocolException {
        long value = 0;
        for (int shift = 0; shift < Long.SIZE; shift += 7) {
            byte next = body.get();
            value |= (next & 0x7fL) << shift;
            if (next >= 0) {
                return value;
            }
        }
        throw new ProtocolException("a number of more than 10 bytes");
    }

    private static byte[] text(ByteBuffer body) throws ProtocolException {
        byte[] text = new byte[(int) atMost(uint(body), MAX_INCOMING)];
        body.get(text);
        return text;
    }

    private static long atMost(long unsigned, int limit) {
        return Long.compareUnsigned(unsigned, limit) < 0 ? unsigned : limit;
    }

    static void hello(Encoder out, String service, String language, int edges, String build) {
        int mark = out.beginFrame(HELLO);
        out.text(service, Report.MAX_TEXT).text(language, Report.MAX_TEXT).uint(edges);
        out.text(build, Report.MAX_TEXT).endFrame(mark);
    }

    static void refusal(Encoder out, int code, String message) {
        int mark = out.beginFrame(REFUSAL);
        out.u8(code).text(message, Report.MAX_TEXT).endFrame(mark);
    }

    static void synced(Encoder out, long serial, long dropped, int edges, int skipped) {
        int mark = out.beginFrame(SYNCED);
        out.uint(serial).uint(dropped).uint(edges).uint(skipped).endFrame(mark);
    }

    static void keys(Encoder out, List<Integer> indices, IntFunction<Edges.Key> keys, IntPredicate isImplicit) {
        for (int from = 0; from < indices.size(); from += KEYS_PER_FRAME) {
            List<Integer> batch = indices.subList(from, Math.min(indices.size(), from + KEYS_PER_FRAME));
            int mark = out.beginFrame(KEYS);
            out.uint(batch.size());
            for (int index : batch) {
                Edges.Key key = keys.apply(index);
                out.uint(index).text(key.file, Report.MAX_TEXT).text(key.function, Report.MAX_TEXT);
                out.uint(key.line).uint(key.column).uint(key.ordinal);
            }
            List<Integer> implicit = batch.stream().filter(isImplicit::test).collect(Collectors.toList());
            if (!implicit.isEmpty()) {
                out.uints(implicit);
            }
            out.endFrame(mark);
        }
    }

    static void constants(Encoder out, Constants.OfFile constants) {
        int mark = out.beginFrame(CONSTANTS);
        out.uint(1).text(constants.file, Report.MAX_TEXT).texts(constants.strings, Report.MAX_TEXT);
        out.texts(constants.integers, Report.MAX_TEXT).endFrame(mark);
    }

    static void enums(Encoder out, Constants.EnumSet set) {
        int mark = out.beginFrame(ENUMS);
        out.uint(1).text(set.name, Report.MAX_TEXT).texts(set.members, Report.MAX_TEXT).endFrame(mark);
    }

    static void records(Encoder out, Constants.Decoded record) {
        int mark = out.beginFrame(RECORDS);
        out.uint(1).text(record.name, Report.MAX_TEXT).texts(record.fields, Report.MAX_TEXT);
        out.texts(record.types, Report.MAX_TEXT).endFrame(mark);
    }

    static void routes(Encoder out, Constants.Route route) {
        int mark = out.beginFrame(ROUTES);
        out.uint(1).text(route.group, Report.MAX_TEXT).text(route.operation, Report.MAX_TEXT);
        out.texts(route.query, Report.MAX_TEXT).text(route.body, Report.MAX_TEXT).endFrame(mark);
    }

    static void total(Encoder out, List<Integer> indices) {
        int mark = out.beginFrame(TOTAL);
        out.uints(indices).endFrame(mark);
    }

    static void health(Encoder out, List<Health.Gap> gaps) {
        int mark = out.beginFrame(HEALTH);
        out.uint(gaps.size());
        for (Health.Gap gap : gaps) {
            out.u8(gap.kind).text(gap.name, Report.MAX_TEXT).uint(gap.count).text(gap.advice, Report.MAX_TEXT);
        }
        out.endFrame(mark);
    }

    static Encoder report(Report report) {
        Encoder out = new Encoder(48 + 4 * report.edges.length);
        int mark = out.beginFrame(REPORT);
        out.u64(report.serial).u64(report.call).u64(report.span).u8(report.flags).uint(report.status);

        Encoder section = new Encoder(4 * report.edges.length);
        for (long entry : report.edges) {
            section.uint(Hits.index(entry)).u8(Math.min(Hits.count(entry), MAX_HITS));
        }
        endSection(out, EDGES, report.edges.length, section);
        for (Report.Call call : report.calls) {
            section.u64(call.call).u64(call.ack).text(call.protocol, Report.MAX_TEXT);
            section.text(call.operation, Report.MAX_TEXT).uint(call.status).text(call.error, Report.MAX_TEXT);
        }
        endSection(out, CALLS, report.calls.size(), section);
        for (Report.Log log : report.logs) {
            section.u8(log.level).text(log.message, Report.MAX_TEXT);
            section.text(log.file, Report.MAX_TEXT).uint(log.line);
        }
        endSection(out, LOGS, report.logs.size(), section);
        panics(out, PANICS, report.panics, section);
        for (Report.Comparison comparison : report.comparisons) {
            section.uint(comparison.site < 0 ? IN_LIBRARY | comparison.site & Integer.MAX_VALUE : comparison.site);
            section.u8(comparison.kind);
            section.text(comparison.left.array()).text(comparison.right.array());
        }
        endSection(out, COMPARISONS, report.comparisons.size(), section);
        for (Report.Payload payload : report.payloads) {
            section.u64(payload.call).u8(payload.served ? 1 : 0).text(payload.protocol, Report.MAX_TEXT);
            section.text(payload.operation, Report.MAX_TEXT);
            section.text(payload.requestType, Report.MAX_TEXT).text(payload.request);
            section.text(payload.responseType, Report.MAX_TEXT).text(payload.response);
        }
        endSection(out, PAYLOADS, report.payloads.size(), section);
        if (report.errorSite != null) {
            Report.ErrorSite site = report.errorSite;
            section.uint(site.status).uint(site.edgesBefore).text(site.stack, Report.MAX_STACK);
            endSection(out, ERROR_SITE, 1, section);
        }
        panics(out, HANDLED, report.handled, section);
        if (!report.logs.isEmpty() && report.logs.stream().anyMatch(log -> !log.stack.isEmpty())) {
            report.logs.forEach(log -> section.text(log.stack, Report.MAX_STACK));
            endSection(out, LOG_STACKS, report.logs.size(), section);
        }
        for (Report.Requirement each : report.requirements) {
            section.u8(each.kind).text(each.value, Report.MAX_TEXT).text(each.expected, Report.MAX_TEXT);
        }
        endSection(out, REQUIREMENTS, report.requirements.size(), section);
        for (long digest : report.foundRows) {
            section.u64(digest);
        }
        endSection(out, FOUND_ROWS, report.foundRows.size(), section);
        out.endFrame(mark);
        return out;
    }

    private static void panics(Encoder out, int kind, List<Report.Panic> panics, Encoder section) {
        for (Report.Panic panic : panics) {
            section.text(panic.message, Report.MAX_TEXT).text(panic.stack, Report.MAX_STACK);
        }
        endSection(out, kind, panics.size(), section);
    }

    private static void endSection(Encoder out, int kind, int count, Encoder items) {
        if (count > 0) {
            int countBytes = (Integer.SIZE - Integer.numberOfLeadingZeros(count) + 6) / 7;
            out.u8(kind).uint(countBytes + items.size()).uint(count).append(items);
            items.clear();
        }
    }
}
