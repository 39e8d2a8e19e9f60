package spanfuzz.agent.link;

import java.nio.ByteBuffer;
import java.util.List;
import spanfuzz.agent.edges.Hits;

/**
 * What a span tells its subscriber.
 *
 * @param edges entries of {@link Hits}
 * @param errorSite null unless the status is a 5xx
 */
public record Report(long serial, long call, long span, int flags, int status, long[] edges,
        List<Call> calls, List<Log> logs, List<Panic> panics, List<Comparison> comparisons, List<Payload> payloads,
        ErrorSite errorSite, List<Panic> handled) {
    public static final int MORE = 1;
    public static final int LATE = 2;

    public static final int MAX_EDGES = 500_000;
    public static final int MAX_CALLS = 256;
    public static final int MAX_LOGS = 16;
    public static final int MAX_PANICS = 4;
    public static final int MAX_TEXT = 2 << 10;
    public static final int MAX_STACK = 16 << 10;
    public static final int MAX_COMPARISONS = 4096;
    public static final int MAX_OF_ONE_SITE = 64;
    public static final int MAX_OPERAND = 256;
    public static final int MAX_PAYLOADS = 32;
    public static final int MAX_BODY = 16 << 10;
    public static final int MAX_ROWS = 16;

    public record Call(long call, long ack, String protocol, String operation, int status, String error) {
    }

    public record Log(int level, String message, String file, int line, String stack) {
        public static final int ERROR = 2;
        public static final int FATAL = 3;
    }

    public record Panic(String message, String stack) {
    }

    public record ErrorSite(int status, int edgesBefore, String stack) {
    }

    public record Comparison(int site, int kind, ByteBuffer left, ByteBuffer right) {
        public static final int INTEGERS = 1;
        public static final int STRINGS = 2;
        public static final int PREFIX = 3;
        public static final int SUFFIX = 4;
        public static final int CONTAINS = 5;
        public static final int CASE_BLIND = 6;
        public static final int FLOATS = 7;
    }

    public record Payload(long call, boolean served, String protocol, String operation,
            String requestType, byte[] request, String responseType, byte[] response) {
    }
}
