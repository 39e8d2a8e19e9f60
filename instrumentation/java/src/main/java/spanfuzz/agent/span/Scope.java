package spanfuzz.agent.span;

import spanfuzz.agent.edges.Hits;
import spanfuzz.agent.edges.Total;
import spanfuzz.agent.link.Subscriber;

/**
 * A stretch of one thread's time that belongs to one span, or to none.
 *
 * <p>Scopes nest, and whoever enters one leaves it before returning. That is why a span never sticks to a thread.
 */
public final class Scope {
    /** The threads that a span started, and that have not ended. */
    private static final Attachments<Span> THREADS = new Attachments<>(Span::endTask);

    private static final ThreadLocal<Cell> CELL = new ThreadLocal<>() {
        // A thread's own `run` can be anywhere, so a thread joins its span when it first asks for one.
        @Override
        protected Cell initialValue() {
            Cell cell = new Cell();
            cell.span = THREADS.get(Thread.currentThread());
            cell.hits = cell.span == null ? null : cell.span.borrowHits();
            return cell;
        }
    };

    private final Cell cell;
    private final Span outerSpan;
    private final Hits outerHits;

    /** What a thread is working for now. */
    private static final class Cell {
        private Span span;
        private Hits hits;
    }

    private Scope(Cell cell) {
        this.cell = cell;
        this.outerSpan = cell.span;
        this.outerHits = cell.hits;
    }

    /** Called on entry to every instrumented method. */
    public static Hits hits() {
        return Total.ON || Subscriber.any() ? CELL.get().hits : null;
    }

    /** The calling thread's span, or null. */
    public static Span span() {
        return CELL.get().span;
    }

    /** Makes the calling thread work for the span, or for none if it is null. */
    public static Scope enter(Span span) {
        Scope scope = new Scope(CELL.get());
        if (span != scope.outerSpan) {
            scope.cell.hits = span == null ? null : span.borrowHits();
            scope.cell.span = span;
        }
        return scope;
    }

    public void leave() {
        Span span = cell.span;
        Hits hits = cell.hits;
        cell.span = outerSpan;
        cell.hits = outerHits;
        if (hits != null && hits != outerHits) {
            span.returnHits(hits);
        }
    }

    /** Makes a thread that is about to start a task of the span, for its whole life. */
    public static void adopt(Thread thread, Span span) {
        if (span.beginTask()) {
            THREADS.put(thread, span);
        }
    }

    /** Called on a thread as it ends. */
    public static void endThread() {
        Span span = THREADS.remove(Thread.currentThread());
        if (span != null) {
            Cell cell = CELL.get();
            if (cell.span == span && cell.hits != null) {
                span.returnHits(cell.hits);
            }
            cell.span = null;
            cell.hits = null;
            span.endTask();
        }
    }
}
