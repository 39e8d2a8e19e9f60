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
    public static final int SATURATED_MASK = 255;

    private static final int MAX_REPORTED = 255;
    private static final int[] NONE_SATURATED = noneSaturated();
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
    /** The edges whose counts have reached what a report can hold, each in the slot of its index's low bits. */
    private int[] saturated = NONE_SATURATED;
    private final Comparisons comparisons;

    public Hits() {
        this(null);
    }

    /** Takes where the thread's comparisons go, or null if nobody asked for them. */
    public Hits(Comparisons comparisons) {
        this.comparisons = comparisons;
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

    public int[] saturated() {
        return saturated;
    }

    /** Counts one hit, and returns {@link #saturated}, which may now be another array. */
    public int[] count(int index) {
        int position = add(index, 1);
        int[] before = drained;
        if (count(entries[position]) - (position < before.length ? before[position] : 0) >= MAX_REPORTED) {
            if (saturated == NONE_SATURATED) {
                saturated = noneSaturated();
            }
            saturated[index & SATURATED_MASK] = index;
        }
        return saturated;
    }

    /** Returns the edge's position among the entries. */
    public int add(int index, int count) {
        long[] known = entries;
        int slot = find(slots, known, index);
        int position = slots[slot] - 1;
        if (position >= 0) {
            known[position] += Math.min(count, Integer.MAX_VALUE - count(known[position]));
            return position;
        }
        if (size == known.length) {
            grow();
            return add(index, count);
        }
        known[size] = entry(index, count);
        slots[slot] = ++size;
        if (Total.ON) {
            Total.add(index);
        }
        return size - 1;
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
        if (saturated != NONE_SATURATED) {
            Arrays.fill(saturated, -1);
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

    private static int[] noneSaturated() {
        int[] indices = new int[SATURATED_MASK + 1];
        Arrays.fill(indices, -1);
        return indices;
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
