package spanfuzz.agent.span;

import spanfuzz.agent.edges.Hits;

/**
 * A stretch of one thread's time that belongs to one span, or to none.
 *
 * <p>Scopes nest, and whoever enters one leaves it before returning. That is why a span never sticks to a thread. Within
 * a task's scope, or outside all scopes, a worker may move on to the span of an item from a queue.
 */
public final class Scope {
    /** The threads that a span started, and that have not ended. */
    private static final Attachments<Span> THREADS = new Attachments<>(Span::endTask);
    private static final ThreadLocal<ThreadState> STATE = new ThreadLocal<ThreadState>() {
        // A thread's own `run` can be anywhere, so a thread joins its span when it first asks for one.
        @Override
        protected ThreadState initialValue() {
            ThreadState state = new ThreadState();
            borrow(state, THREADS.get(Thread.currentThread()));
            return state;
        }
    };

    private final ThreadState state;
    private final Span outerSpan;
    private final Hits outerHits;
    private final Span outerItem;
    private final boolean outerIsWorker;

    private Scope(Span span, boolean isWorker) {
        state = STATE.get();
        outerSpan = state.span;
        outerHits = state.hits;
        outerItem = state.item;
        outerIsWorker = state.isWorker;
        // A worker gives its table back when it moves on, so it cannot share the outer scope's.
        if (span != outerSpan || isWorker) {
            borrow(state, span);
        }
        state.item = null;
        state.isWorker = isWorker;
    }

    /** Called on entry to every instrumented method. */
    public static ThreadState state() {
        ThreadState state = STATE.get();
        if (Health.isWatching() && state.span == null) {
            state.lostWork = Health.countLostWork(state.lostWork);
        }
        return state;
    }

    /** Like {@link #state}, for code whose edges are not counted, and so cannot be lost. */
    public static ThreadState stateInLibrary() {
        return STATE.get();
    }

    /** The calling thread's span, or null. */
    public static Span span() {
        Span span = STATE.get().span;
        return span == Span.UNTAGGED ? null : span;
    }

    /** What to pass on to other threads: the span, {@link Span#UNTAGGED}, or null. */
    public static Span cause() {
        return STATE.get().span;
    }

    /** Makes the calling thread work for the span, or for none if it is null. */
    public static Scope enter(Span span) {
        return new Scope(span, false);
    }

    /** Like {@link #enter}, for a task, which may turn out to be a queue's worker. */
    public static Scope enterTask(Span span) {
        return new Scope(span, true);
    }

    public void leave() {
        Span span = state.span;
        Hits hits = state.hits;
        Span item = state.item;
        state.set(outerSpan, outerHits);
        state.item = outerItem;
        state.isWorker = outerIsWorker;
        release(span, hits == outerHits ? null : hits, item);
    }

    public static boolean isWorker() {
        return STATE.get().isWorker;
    }

    /** Moves a worker on to the span of an item, or to none if it is null. That span's task must have begun. */
    public static void moveTo(Span next) {
        ThreadState state = STATE.get();
        Span span = state.span;
        Hits hits = state.hits;
        Span item = state.item;
        borrow(state, next);
        state.item = next;
        release(span, hits, item);
    }

    /** Makes a thread that is about to start a task of the span, for its whole life. */
    public static void adopt(Thread thread, Span span) {
        if (span.beginTask()) {
            THREADS.put(thread, span);
        }
    }

    /** Called on a thread as it ends. */
    public static void endThread() {
        moveTo(null);
        Span span = THREADS.remove(Thread.currentThread());
        if (span != null) {
            span.endTask();
        }
    }

    private static void borrow(ThreadState state, Span span) {
        state.set(span, span == null || span == Span.UNTAGGED ? null : span.borrowHits());
    }

    private static void release(Span span, Hits hits, Span item) {
        if (hits != null) {
            span.returnHits(hits);
        }
        if (item != null) {
            item.endTask();
        }
    }
}
