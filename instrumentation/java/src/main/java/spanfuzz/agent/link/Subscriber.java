package spanfuzz.agent.link;

import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.span.Health;

/**
 * A fuzzer, as spans see it: a bounded queue of frames, and the spans that wait for late work.
 *
 * <p>The service's threads only ever append here, and the listener's thread does all I/O. A span may hold its own
 * lock while it calls in, so no span is called with this lock held.
 */
public final class Subscriber {
    private static final int MAX_QUEUED = 4 << 20;
    private static final int MAX_WAITING = 16_384;
    private static final int USUAL_BATCH = 16 << 10;

    private static final Map<Long, Subscriber> BY_PREFIX = new ConcurrentHashMap<>();
    private static final AtomicInteger WAITING = new AtomicInteger();
    private static volatile boolean any;

    private final long prefix;
    private final long lingerNanos;
    private final Runnable wakeListener;
    private final Description description = new Description();
    private final Health health = new Health();
    private final Expected expected;
    /** What to run at each deadline. All linger alike, so the first is the earliest. */
    private final Map<Runnable, Long> waiting = new LinkedHashMap<>();
    private Encoder queue = new Encoder(USUAL_BATCH);
    private Encoder taken = new Encoder(USUAL_BATCH);
    private long dropped;
    private volatile boolean closed;

    Subscriber(long prefix, long lingerMillis, Runnable wakeListener) {
        this.prefix = prefix;
        this.lingerNanos = TimeUnit.MILLISECONDS.toNanos(lingerMillis);
        this.wakeListener = wakeListener;
        this.expected = new Expected(prefix);
    }

    /** Whether anyone subscribes. While nobody does, probes look no further. */
    public static boolean any() {
        return any;
    }

    public static Subscriber of(long prefix) {
        return BY_PREFIX.get(prefix);
    }

    static Collection<Subscriber> all() {
        return BY_PREFIX.values();
    }

    Expected expected() {
        return expected;
    }

    /** Queues the report after the keys that it needs, or drops and counts it. */
    public void send(Report report) {
        Encoder frame = Frames.report(report);
        synchronized (this) {
            if (closed || queued() + frame.size() > MAX_QUEUED) {
                dropped++;
                return;
            }
            description.writeKeys(queue, report.edges);
            queue.append(frame);
        }
        wakeListener.run();
    }

    /** Arranges for {@code expiry} to run after the linger time. False if too many spans wait already. */
    public synchronized boolean linger(Runnable expiry) {
        if (closed) {
            return false;
        }
        if (WAITING.incrementAndGet() > MAX_WAITING) {
            WAITING.decrementAndGet();
            return false;
        }
        waiting.put(expiry, System.nanoTime() + lingerNanos);
        wakeListener.run();
        return true;
    }

    public synchronized void stopLingering(Runnable expiry) {
        if (waiting.remove(expiry) != null) {
            WAITING.decrementAndGet();
        }
    }

    /** Runs the expiries that are due, and returns the nanoseconds until the next one. */
    long expire(long now) {
        while (true) {
            Runnable expiry;
            synchronized (this) {
                if (waiting.isEmpty()) {
                    return Long.MAX_VALUE;
                }
                Map.Entry<Runnable, Long> first = waiting.entrySet().iterator().next();
                if (!closed && first.getValue() - now > 0) {
                    return first.getValue() - now;
                }
                expiry = first.getKey();
                stopLingering(expiry);
            }
            expiry.run();
        }
    }

    /** Starts to record the prefix, in place of whoever had it. */
    void open(String service, String build) {
        synchronized (this) {
            Frames.hello(queue, service, "java", Edges.count(), build);
        }
        any = true;
        Subscriber replaced = BY_PREFIX.put(prefix, this);
        if (replaced != null) {
            replaced.close();
        }
    }

    synchronized void sync(long serial) {
        Frames.synced(queue, serial, dropped, Edges.count(), Edges.skipped());
    }

    /** Queues one more batch of the answer to Describe. False once it is complete. */
    synchronized boolean describe(int what) {
        return description.writeBatch(queue, what);
    }

    synchronized void describeHealth() {
        Frames.health(queue, health.take());
    }

    /** The frames queued so far. They count against the limit until the next call, which reuses their memory. */
    synchronized ByteBuffer take() {
        Encoder sent = taken.size() > 4 * USUAL_BATCH ? new Encoder(USUAL_BATCH) : taken;
        sent.clear();
        taken = queue;
        queue = sent;
        return taken.view();
    }

    synchronized boolean hasQueued() {
        return queue.size() > 0;
    }

    synchronized boolean isFull() {
        return queued() >= MAX_QUEUED;
    }

    private int queued() {
        return queue.size() + taken.size();
    }

    boolean isClosed() {
        return closed;
    }

    void close() {
        synchronized (this) {
            closed = true;
            queue = new Encoder(0);
            taken = new Encoder(0);
        }
        BY_PREFIX.remove(prefix, this);
        any = !BY_PREFIX.isEmpty();
        expire(System.nanoTime());
    }
}
