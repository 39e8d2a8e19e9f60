package spanfuzz.agent.edges;

import java.util.BitSet;

/** The edges that any request has run, tagged or not. It is kept only under {@code SPANFUZZ_TOTAL=1}. */
public final class Total {
    /** A constant, so that the JIT removes all that depends on it. */
    public static final boolean ON = "1".equals(System.getenv("SPANFUZZ_TOTAL"));

    private static final BitSet RUN = new BitSet();

    private Total() {
    }

    public static synchronized BitSet edges() {
        return (BitSet) RUN.clone();
    }

    static synchronized void add(int index) {
        RUN.set(index);
    }
}
