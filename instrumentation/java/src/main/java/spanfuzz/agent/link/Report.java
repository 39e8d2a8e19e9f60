package spanfuzz.agent.link;

import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import spanfuzz.agent.edges.Hits;

/** What a span tells its subscriber. */
public final class Report {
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
    public static final int MAX_REQUIREMENTS = 256;
    public static final int MAX_FOUND_ROWS = 64;
    public static final int MAX_PAYLOADS = 32;
    public static final int MAX_BODY = 16 << 10;
    public static final int MAX_ROWS = 16;

    public final long serial;
    public final long call;
    public final long span;
    public final int flags;
    public final int status;
    /** Entries of {@link Hits}. */
    public final long[] edges;
    public final List<Call> calls;
    public final List<Log> logs;
    public final List<Panic> panics;
    public final List<Comparison> comparisons;
    public final List<Payload> payloads;
    /** Null unless the status is a 5xx. */
    public final ErrorSite errorSite;
    public final List<Panic> handled;
    public Collection<Requirement> requirements = Collections.emptyList();
    /** The digests of the queries that returned a row. */
    public Collection<Long> foundRows = Collections.emptyList();

    public Report(long serial, long call, long span, int flags, int status, long[] edges, List<Call> calls,
            List<Log> logs, List<Panic> panics, List<Comparison> comparisons, List<Payload> payloads,
            ErrorSite errorSite, List<Panic> handled) {
        this.serial = serial;
        this.call = call;
        this.span = span;
        this.flags = flags;
        this.status = status;
        this.edges = edges;
        this.calls = calls;
        this.logs = logs;
        this.panics = panics;
        this.comparisons = comparisons;
        this.payloads = payloads;
        this.errorSite = errorSite;
        this.handled = handled;
    }

    public static final class Call {
        public final long call;
        public final long ack;
        public final String protocol;
        public final String operation;
        public final int status;
        public final String error;

        public Call(long call, long ack, String protocol, String operation, int status, String error) {
            this.call = call;
            this.ack = ack;
            this.protocol = protocol;
            this.operation = operation;
            this.status = status;
            this.error = error;
        }
    }

    public static final class Log {
        public static final int ERROR = 2;
        public static final int FATAL = 3;

        public final int level;
        public final String message;
        public final String file;
        public final int line;
        public final String stack;

        public Log(int level, String message, String file, int line, String stack) {
            this.level = level;
            this.message = message;
            this.file = file;
            this.line = line;
            this.stack = stack;
        }
    }

    public static final class Panic {
        public final String message;
        public final String stack;

        public Panic(String message, String stack) {
            this.message = message;
            this.stack = stack;
        }
    }

    public static final class ErrorSite {
        public final int status;
        public final int edgesBefore;
        public final String stack;

        public ErrorSite(int status, int edgesBefore, String stack) {
            this.status = status;
            this.edgesBefore = edgesBefore;
            this.stack = stack;
        }
    }

    public static final class Comparison {
        public static final int INTEGERS = 1;
        public static final int STRINGS = 2;
        public static final int PREFIX = 3;
        public static final int SUFFIX = 4;
        public static final int CONTAINS = 5;
        public static final int CASE_BLIND = 6;
        public static final int FLOATS = 7;

        /** Negative for a comparison in a dependency. */
        public final int site;
        public final int kind;
        public final ByteBuffer left;
        public final ByteBuffer right;

        public Comparison(int site, int kind, ByteBuffer left, ByteBuffer right) {
            this.site = site;
            this.kind = kind;
            this.left = left;
            this.right = right;
        }

        @Override
        public boolean equals(Object object) {
            Comparison other = object instanceof Comparison ? (Comparison) object : null;
            return other != null && site == other.site && kind == other.kind && left.equals(other.left)
                    && right.equals(other.right);
        }

        @Override
        public int hashCode() {
            return (site * 31 + left.hashCode()) * 31 + right.hashCode();
        }
    }

    public static final class Requirement {
        public static final int PATTERN = 1;
        public static final int EXAMPLE = 2;
        public static final int RANGE = 3;
        public static final int PARAMETER = 4;
        public static final int HEADER = 5;

        public final int kind;
        public final String value;
        public final String expected;

        public Requirement(int kind, String value, String expected) {
            this.kind = kind;
            this.value = value;
            this.expected = expected;
        }
    }

    public static final class Payload {
        public final long call;
        public final boolean served;
        public final String protocol;
        public final String operation;
        public final String requestType;
        public final byte[] request;
        public final String responseType;
        public final byte[] response;

        public Payload(long call, boolean served, String protocol, String operation, String requestType, byte[] request,
                String responseType, byte[] response) {
            this.call = call;
            this.served = served;
            this.protocol = protocol;
            this.operation = operation;
            this.requestType = requestType;
            this.request = request;
            this.responseType = responseType;
            this.response = response;
        }
    }
}
