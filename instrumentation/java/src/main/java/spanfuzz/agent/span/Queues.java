package spanfuzz.agent.span;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;

/**
 * Carries a span through a {@link BlockingQueue}. A worker that takes another request's item works for that request
 * until it asks for the next item. The application's code calls these methods around its own uses of a queue.
 *
 * <p>A queue is not followed if it is drained in batches, or if it is a pool: one from which a handler takes items, or
 * from which several threads take items that they later put back.
 */
public final class Queues {
    /** Items that leave a queue in a way that is not seen would otherwise be kept for ever. */
    private static final int MAX_WAITING = 16_384;
    private static final Attachments<Usage> USAGES = new Attachments<>(Usage::stopFollowing);

    /** What is known of one queue. A span's lock is never taken under this one. */
    private static final class Usage {
        /** One object can be in the queue several times, for different spans. */
        private final Map<Object, Deque<Span>> waiting = new IdentityHashMap<>();
        private int count;
        /** The identity hash of the thread that took the latest item, or 0. */
        private int latestTaker;
        private boolean hasSeveralTakers;
        private boolean takerPuts;
        private volatile boolean hasWorker;
        private volatile boolean hasMovedWorker;
        private volatile boolean isFollowed = true;

        /** Returns whether the span is to wait for the item. */
        synchronized boolean put(Object item, Span span) {
            boolean isTaker = latestTaker == System.identityHashCode(Thread.currentThread());
            takerPuts |= isTaker;
            if (span == null || !isFollowed || isTaker || count == MAX_WAITING) {
                return false;
            }
            waiting.computeIfAbsent(item, unseen -> new ArrayDeque<>(1)).add(span);
            count++;
            return true;
        }

        synchronized Span remove(Object item) {
            Deque<Span> spans = waiting.get(item);
            if (spans == null) {
                return null;
            }
            if (spans.size() == 1) {
                waiting.remove(item);
            }
            count--;
            return spans.poll();
        }

        /** Returns whether the queue has turned out to be a pool. */
        synchronized boolean noteTaker() {
            int taker = System.identityHashCode(Thread.currentThread());
            hasSeveralTakers |= latestTaker != 0 && latestTaker != taker;
            latestTaker = taker;
            return hasSeveralTakers && takerPuts;
        }

        void stopFollowing() {
            List<Span> spans = new ArrayList<>();
            synchronized (this) {
                isFollowed = false;
                waiting.values().forEach(spans::addAll);
                waiting.clear();
            }
            spans.forEach(Span::endTask);
        }
    }

    private Queues() {
    }

    /** Called before an item is added. */
    public static void put(Object queue, Object item) {
        Usage usage = queue instanceof BlockingQueue ? USAGES.get(queue) : null;
        if (usage != null && usage.hasWorker && usage.isFollowed) {
            Span cause = Scope.cause();
            Span span = cause != null && cause.beginTask() ? cause : null;
            if (!usage.put(item, span) && span != null) {
                span.endTask();
            }
        }
    }

    /** Called after an item was offered, with the outcome, which it returns. */
    public static boolean offered(Object queue, Object item, boolean isAccepted) {
        Usage usage = !isAccepted && queue instanceof BlockingQueue ? USAGES.get(queue) : null;
        Span span = usage == null ? null : usage.remove(item);
        if (span != null) {
            span.endTask();
        }
        return isAccepted;
    }

    /** Called before an item is asked for. */
    public static void await(Object queue) {
        if (queue instanceof BlockingQueue && Scope.isWorker()) {
            Usage usage = usageOf(queue);
            usage.hasWorker = true;
            if (usage.hasMovedWorker && usage.isFollowed) {
                Scope.moveTo(null);
            }
        }
    }

    /** Called with the item that was taken, or null, and returns it. */
    public static Object taken(Object queue, Object item) {
        Usage usage = item != null && queue instanceof BlockingQueue ? USAGES.get(queue) : null;
        if (usage == null || !usage.isFollowed) {
            return item;
        }
        if (!Scope.isWorker() || usage.noteTaker()) {
            usage.stopFollowing();
            return item;
        }
        Span span = usage.remove(item);
        if (span != null && (usage.hasMovedWorker || span != Scope.cause())) {
            usage.hasMovedWorker = true;
            Scope.moveTo(span);
        } else if (span != null) {
            span.endTask();
        }
        return item;
    }

    /** Called before {@code drainTo}. A batch belongs to no one request. */
    public static void drain(Object queue) {
        if (queue instanceof BlockingQueue) {
            await(queue);
            usageOf(queue).stopFollowing();
        }
    }

    private static Usage usageOf(Object queue) {
        if (USAGES.get(queue) == null) {
            USAGES.update(queue, known -> known == null ? new Usage() : known);
        }
        return USAGES.get(queue);
    }
}
