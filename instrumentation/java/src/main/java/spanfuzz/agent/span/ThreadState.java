package spanfuzz.agent.span;

import java.util.concurrent.atomic.LongAdder;
import spanfuzz.agent.compare.Comparisons;
import spanfuzz.agent.edges.Hits;

/**
 * What one thread is working for now. Only that thread uses it.
 *
 * <p>An instrumented method fetches it on entry, and its probes read it each time. So a worker's loop sees each new span.
 */
public final class ThreadState {
    /** Null unless the span asked for them. Probes read this field. */
    public Comparisons comparisons;

    /** Null if nothing is known, which includes work that was lost. */
    Span span;
    Hits hits;
    /** The span that waits for the item that the thread took from a queue. */
    Span item;
    /** False in a request's handler, which stays with its request whatever it takes from a queue. */
    boolean isWorker = true;
    /** Where the thread's lost work is counted, once it has had some. */
    LongAdder lostWork;

    private int[] saturated;

    /** The probe. It is small enough to be inlined anywhere, and calls nothing once the edge's count is saturated. */
    public static void hit(ThreadState state, int index) {
        int[] known = state.saturated;
        if (known != null && known[index & Hits.SATURATED_MASK] != index) {
            state.count(index);
        }
    }

    public boolean isRecording() {
        return hits != null;
    }

    private void count(int index) {
        saturated = hits.count(index);
    }

    void set(Span next, Hits nextHits) {
        span = next;
        hits = nextHits;
        saturated = nextHits == null ? null : nextHits.saturated();
        comparisons = nextHits == null ? null : nextHits.comparisons();
    }
}
