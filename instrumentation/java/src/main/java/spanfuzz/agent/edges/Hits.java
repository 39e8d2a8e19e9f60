package spanfuzz.agent.edges;

import java.util.Arrays;
import spanfuzz.agent.compare.Comparisons;

/**
 * The edges that a thread ran for a span, counted in order of first hit.
 *
 * <p>It is a hash table, so its cost follows the edges touched and not the size of the program. One thread at a
 * time writes, with no lock. Another may {@link #drain} meanwhile, because an entry is written as one word.
 */
public final class Hits {
    private static final int FIRST_CAPACITY = 64;
    private static final int SPREAD = 0x9e3779b9;
    private static final int[] NONE = {};

    /** An edge's index in the high half and its count in the low half; zero after the last one. */
    private volatile long[] entries = new long[FIRST_CAPACITY];
    /** One more than a position in the entries, or zero. Never more than half full. */
    private int[] slots = new int[2 * FIRST_CAPACITY];
    private int size;
    /** The counts that were already drained, by position. */
    private int[] drained = NONE;
    private final Comparisons comparisons;

    public Hits() {
        this(null);
    }

    /** Takes where the thread's comparisons go, or null if nobody asked for them. */
    public Hits(Comparisons comparisons) {
        this.comparisons = comparisons;
    }

    /** The probe. A method that was entered outside any span holds null. */
    public static void hit(Hits hits, int index) {
        if (hits != null) {
            hits.add(index, 1);
        }
    }

    public static int index(long entry) {
        return (int) (entry >>> Integer.SIZE);
    }

    public static int count(long entry) {
        return (int) entry;
    }

    public static long entry(int index, int count) {
        return (long) index << Integer.SIZE | count;
    }

    public Comparisons comparisons() {
        return comparisons;
    }

    /** How many distinct edges were hit. Another thread may read a count that is a little behind. */
    public int size() {
        return size;
    }

    public void add(int index, int count) {
        long[] known = entries;
        int slot = find(slots, known, index);
        int position = slots[slot] - 1;
        if (position >= 0) {
            known[position] += Math.min(count, Integer.MAX_VALUE - count(known[position]));
        } else if (size < known.length) {
            known[size] = entry(index, count);
            slots[slot] = ++size;
            if (Total.ON) {
                Total.add(index);
            }
        } else {
            grow();
            add(index, count);
        }
    }

    /** The entries of what was hit since the last drain. Callers take turns. */
    public long[] drain() {
        long[] known = entries;
        int length = 0;
        while (length < known.length && known[length] != 0) {
            length++;
        }
        drained = Arrays.copyOf(drained, length);
        long[] fresh = new long[length];
        int found = 0;
        for (int position = 0; position < length; position++) {
            long entry = known[position];
            if (count(entry) > drained[position]) {
                fresh[found++] = entry - drained[position];
                drained[position] = count(entry);
            }
        }
        return found == length ? fresh : Arrays.copyOf(fresh, found);
    }

    /** The slot that holds the edge, or the empty one where it belongs. */
    private static int find(int[] slots, long[] entries, int index) {
        int mask = slots.length - 1;
        int slot = index * SPREAD >>> Integer.numberOfLeadingZeros(mask);
        while (slots[slot] != 0 && index(entries[slots[slot] - 1]) != index) {
            slot = slot + 1 & mask;
        }
        return slot;
    }

    private void grow() {
        long[] moreEntries = Arrays.copyOf(entries, 4 * size);
        int[] moreSlots = new int[2 * moreEntries.length];
        for (int position = 0; position < size; position++) {
            moreSlots[find(moreSlots, moreEntries, index(moreEntries[position]))] = position + 1;
        }
        slots = moreSlots;
        entries = moreEntries;
    }
}
