package spanfuzz.agent.span;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;

/** Where coverage is lost: in threads that run instrumented code for no request, and in libraries that have no hook. */
public final class Health {
    public static final int LOST_WORK = 1;
    public static final int NO_HOOK = 2;
    public static final int FAILED_PATCH = 3;

    private static final int MAX_OF_A_KIND = 21;
    private static final long WATCH_NANOS = TimeUnit.SECONDS.toNanos(10);
    private static final String LOST_WORK_ADVICE = "The agent follows executors, and a BlockingQueue that your own code "
            + "fills and empties one item at a time. Hand the work over in one of the ways that docs/java.md lists.";
    /** The instrumented methods that were entered for no request, by thread pool. */
    private static final Map<String, LongAdder> POOLS = new ConcurrentHashMap<>();
    private static final Map<String, Gap> LIBRARIES = new ConcurrentHashMap<>();

    /** This is not volatile, so that the JIT may hoist it. A thread that sees a change late only counts a little less. */
    private static boolean isWatching;
    private static volatile long watchEnd;

    /** The counts that one link has been told. */
    private final Map<String, Long> told = new HashMap<>();

    /** An item of the Health frame. */
    public static final class Gap {
        public final int kind;
        public final String name;
        public final long count;
        public final String advice;

        public Gap(int kind, String name, long count, String advice) {
            this.kind = kind;
            this.name = name;
            this.count = count;
            this.advice = advice;
        }
    }

    public static boolean isWatching() {
        return isWatching;
    }

    public static void addLibrary(int kind, String name, String advice) {
        if (LIBRARIES.size() < 2 * MAX_OF_A_KIND) {
            LIBRARIES.putIfAbsent(name, new Gap(kind, name, 0, advice));
        }
    }

    /** Takes the calling thread's counter, or null the first time, and returns it. */
    static LongAdder countLostWork(LongAdder known) {
        if (System.nanoTime() - watchEnd > 0) {
            isWatching = false;
        }
        LongAdder counter = known;
        if (counter == null) {
            String name = Thread.currentThread().getName();
            String pool = name.isEmpty() ? "virtual threads" : name.replaceAll("\\d+$", "*");
            counter = POOLS.size() < 1024 ? POOLS.computeIfAbsent(pool, unseen -> new LongAdder()) : new LongAdder();
        }
        counter.increment();
        return counter;
    }

    /** Returns the gaps with their counts since the last call, and watches for the next one. */
    public List<Gap> take() {
        watchEnd = System.nanoTime() + WATCH_NANOS;
        isWatching = true;
        List<Gap> gaps = new ArrayList<>(LIBRARIES.values());
        int end = gaps.size() + MAX_OF_A_KIND;
        POOLS.forEach((pool, counter) -> {
            long total = counter.sum();
            long count = total - told.getOrDefault(pool, 0L);
            told.put(pool, total);
            if (count > 0 && gaps.size() < end) {
                gaps.add(new Gap(LOST_WORK, pool, count, LOST_WORK_ADVICE));
            }
        });
        return gaps;
    }
}
