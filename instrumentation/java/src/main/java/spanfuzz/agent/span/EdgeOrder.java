package spanfuzz.agent.span;

import java.util.Arrays;
import java.util.List;
import spanfuzz.agent.edges.Hits;
import spanfuzz.agent.link.Report;

/** The edges of all a span's threads, as one list. */
final class EdgeOrder {
    /** Entries of {@link Hits}. */
    final long[] entries;
    /** How many of them were hit before the error site, or all if there is none. */
    final int before;

    EdgeOrder(long[] entries, int before) {
        this.entries = entries;
        this.before = before;
    }

    /** Takes how many edges each table held at the error site, or null. Those come first, whichever thread ran them. */
    static EdgeOrder drain(List<Hits> tables, int[] sizes) {
        if (tables.size() == 1 && sizes == null) {
            return limited(tables.get(0).drain(), Report.MAX_EDGES);
        }
        long[][] drained = new long[tables.size()][];
        int[] early = new int[tables.size()];
        Hits merged = new Hits();
        for (int at = 0; at < drained.length; at++) {
            drained[at] = tables.get(at).drain();
            early[at] = sizes == null ? drained[at].length : Math.min(at < sizes.length ? sizes[at] : 0, drained[at].length);
            add(merged, drained[at], 0, early[at]);
        }
        int before = merged.size();
        for (int at = 0; at < drained.length; at++) {
            add(merged, drained[at], early[at], drained[at].length);
        }
        return limited(merged.drain(), before);
    }

    private static void add(Hits merged, long[] entries, int from, int to) {
        for (int at = from; at < to; at++) {
            merged.add(Hits.index(entries[at]), Hits.count(entries[at]));
        }
    }

    private static EdgeOrder limited(long[] entries, int before) {
        long[] kept = entries.length > Report.MAX_EDGES ? Arrays.copyOf(entries, Report.MAX_EDGES) : entries;
        return new EdgeOrder(kept, Math.min(before, kept.length));
    }
}
