package spanfuzz.agent.link;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import spanfuzz.agent.constants.Constants;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.edges.Hits;
import spanfuzz.agent.edges.Total;

/** What one link has been told of the program. Its subscriber's lock guards it. */
final class Description {
    static final int HEALTH = 0x08;

    private static final int CONSTANTS = 0x01;
    private static final int ALL_KEYS = 0x02;
    private static final int TOTAL = 0x04;
    /** A large program is told in batches of about this size, so that reports keep their room in the queue. */
    private static final int BATCH_BYTES = 256 << 10;
    private static final int BATCH_EDGES = 2048;

    private final BitSet keysSent = new BitSet();
    private final BitSet totalSent = new BitSet();
    private int filesSent;
    private int setsSent;
    private int recordsSent;
    private int routesSent;

    /** Writes the keys of those entries of {@link Hits} that are new to the link. */
    void writeKeys(Encoder out, long[] entries) {
        List<Integer> unsent = new ArrayList<>();
        for (long entry : entries) {
            note(Hits.index(entry), unsent);
        }
        Frames.keys(out, unsent, Edges::key, Edges::isImplicit);
    }

    /** Writes a batch of what Describe asks for. False if nothing was left to write. */
    boolean writeBatch(Encoder out, int what) {
        int start = out.size();
        if ((what & CONSTANTS) != 0) {
            writeConstants(out, start + BATCH_BYTES);
        }
        List<Integer> unsent = new ArrayList<>();
        if ((what & ALL_KEYS) != 0) {
            int count = Edges.count();
            for (int at = keysSent.nextClearBit(0); at < count && unsent.size() < BATCH_EDGES; at++) {
                note(at, unsent);
            }
        }
        List<Integer> run = (what & TOTAL) == 0 ? Collections.emptyList() : newlyRun();
        run.forEach(index -> note(index, unsent));
        Frames.keys(out, unsent, Edges::key, Edges::isImplicit);
        if (!run.isEmpty()) {
            Frames.total(out, run);
        }
        return out.size() > start;
    }

    private void writeConstants(Encoder out, int end) {
        for (; out.size() < end && Constants.file(filesSent) != null; filesSent++) {
            Frames.constants(out, Constants.file(filesSent));
        }
        for (; out.size() < end && Constants.set(setsSent) != null; setsSent++) {
            Frames.enums(out, Constants.set(setsSent));
        }
        for (; out.size() < end && Constants.record(recordsSent) != null; recordsSent++) {
            Frames.records(out, Constants.record(recordsSent));
        }
        for (; out.size() < end && Constants.route(routesSent) != null; routesSent++) {
            Frames.routes(out, Constants.route(routesSent));
        }
    }

    private List<Integer> newlyRun() {
        BitSet fresh = Total.edges();
        fresh.andNot(totalSent);
        List<Integer> batch = fresh.stream().limit(BATCH_EDGES).boxed().collect(Collectors.toList());
        batch.forEach(totalSent::set);
        return batch;
    }

    private void note(int index, List<Integer> unsent) {
        if (!keysSent.get(index)) {
            keysSent.set(index);
            unsent.add(index);
        }
    }
}
