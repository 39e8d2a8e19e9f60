package spanfuzz.agent.link;

import java.util.List;
import spanfuzz.agent.edges.Hits;

/**
 * What a span tells its subscriber.
 *
 * @param edges entries of {@link Hits}
 */
public record Report(long serial, long call, long span, int flags, int status,
        long[] edges, List<Call> calls, List<Log> logs, List<Panic> panics) {
    public static final int MORE = 1;
    public static final int LATE = 2;

    public static final int MAX_EDGES = 500_000;
    public static final int MAX_CALLS = 256;
    public static final int MAX_LOGS = 16;
    public static final int MAX_PANICS = 4;
    public static final int MAX_TEXT = 2 << 10;
    public static final int MAX_STACK = 16 << 10;

    public record Call(long call, long ack, String protocol, String operation, int status, String error) {
    }

    public record Log(int level, String message, String file, int line) {
        public static final int ERROR = 2;
        public static final int FATAL = 3;
    }

    public record Panic(String message, String stack) {
    }
}
