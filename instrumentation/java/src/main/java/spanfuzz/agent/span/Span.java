package spanfuzz.agent.span;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import spanfuzz.agent.compare.Comparisons;
import spanfuzz.agent.edges.Hits;
import spanfuzz.agent.edges.Total;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.link.Subscriber;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.payloads.Payloads;

/**
 * The work that this service does for one tagged request.
 *
 * <p>Two counts drive it. When the last <em>handler</em> ends, it sends its first report. When the last
 * <em>task</em> ends after that, or the linger time does, it sends its late report and is closed.
 *
 * <p>A span whose tag has no subscriber records nothing. It exists to pass the tag on. Under {@link Total},
 * even a request with no tag has a span, which only counts its edges there.
 */
public final class Span {
    /** With no subscriber to set a linger time, the tag is passed on for the longest one. */
    private static final long RELAY_NANOS = TimeUnit.SECONDS.toNanos(60);
    private static final AtomicLong IDS =
            new AtomicLong(new SplittableRandom(System.nanoTime() ^ System.currentTimeMillis() << 20).nextLong());

    /** Stands for every request that has no tag while {@link Health} watches, so that their work is not taken for lost. */
    public static final Span UNTAGGED = new Span(null);

    private final Tag tag;
    private final Subscriber subscriber;
    private final long id;
    private final long relayDeadline;
    /** One for each thread that was ever in the span at the same time. */
    private final List<Hits> allHits = new ArrayList<>(1);
    private final List<Hits> idleHits = new ArrayList<>(1);
    private final List<Report.Call> calls = new ArrayList<>();
    private final List<Report.Log> logs = new ArrayList<>();
    private final Panics panics = new Panics();
    private final Comparisons comparisons;
    private final Payloads payloads;
    private final FoundRows foundRows = new FoundRows();
    private int handlers = 1;
    private int tasks;
    private int status;
    private ErrorSite errorSite;
    private volatile CatchBlock lastCatch;
    /** Set while the span waits for late work. */
    private Runnable expiry;
    private boolean closed;

    private Span(Tag tag) {
        this.tag = tag;
        this.subscriber = tag == null ? null : Subscriber.of(tag.prefix);
        this.id = newId();
        this.relayDeadline = subscriber == null ? System.nanoTime() + RELAY_NANOS : 0;
        this.comparisons = asks(Tag.COMPARISONS) ? new Comparisons() : null;
        this.payloads = asks(Tag.PAYLOADS) ? new Payloads(tag.call) : null;
    }

    /** Opens a span with one handler, or returns null for a request that needs none. The tag may be null. */
    public static Span open(Tag tag) {
        return tag != null || Total.ON ? new Span(tag) : null;
    }

    /** The copy of the call that opened the span. Null if there is no span, or no such copy. */
    public static Exchange served(Span span) {
        return span == null || span.payloads == null ? null : span.payloads.served();
    }

    static long newId() {
        long id = IDS.incrementAndGet();
        return id == 0 ? newId() : id;
    }

    /** The value of the response's acknowledgement, or null if no report will come. */
    public String ack() {
        return subscriber == null ? null : Tag.hex(id);
    }

    /** Null unless the tag asked for them. */
    public Payloads payloads() {
        return payloads;
    }

    public FoundRows foundRows() {
        return foundRows;
    }

    /** Holds back the first report until {@link #endHandler}. */
    public synchronized void beginHandler() {
        handlers++;
    }

    public synchronized void endHandler() {
        if (--handlers > 0 || subscriber == null || expiry != null || closed) {
            return;
        }
        panics.judge(status);
        if (tasks > 0) {
            expiry = this::sendLate;
        }
        closed = expiry == null || !subscriber.linger(expiry);
        send(closed ? 0 : Report.MORE, status);
    }

    /** Keeps the span open until {@link #endTask}. False if it is too late for that. */
    public boolean beginTask() {
        return this == UNTAGGED ? Health.isWatching() : countTask();
    }

    public void endTask() {
        if (this != UNTAGGED) {
            uncountTask();
        }
    }

    private synchronized boolean countTask() {
        if (closed || subscriber == null && System.nanoTime() - relayDeadline > 0) {
            return false;
        }
        tasks++;
        return true;
    }

    private synchronized void uncountTask() {
        if (--tasks == 0 && expiry != null) {
            subscriber.stopLingering(expiry);
            sendLate();
        }
    }

    public synchronized void answer(int httpStatus) {
        status = Math.max(httpStatus, 0);
    }

    /** Whether a log would be reported, and so is worth formatting. */
    public synchronized boolean wantsLog() {
        return records() && logs.size() < Report.MAX_LOGS;
    }

    public synchronized void log(Report.Log log) {
        if (wantsLog()) {
            logs.add(log);
        }
    }

    /** Records an exception that the service did not handle; see {@link Panics.When} for its fate. */
    public void panic(Throwable exception, Panics.When when) {
        if (subscriber != null) {
            // Describing an exception runs the service's code, which must not find this lock held.
            Panics.Suspect suspect = Panics.describe(exception, when);
            synchronized (this) {
                if (records()) {
                    panics.add(suspect);
                    setErrorSite(0, suspect.panic.stack, false);
                }
            }
            if (when != Panics.When.ALWAYS) {
                handle(exception);
            }
        }
    }

    /**
     * Notes that this thread sets a 5xx status, or builds a response that has one. Inside a {@code catch} block, the
     * site is where its exception was thrown.
     */
    public void noteErrorStatus(int httpStatus, boolean isTentative) {
        if (wantsErrorSite(httpStatus)) {
            Scope outside = Scope.enter(Span.UNTAGGED);
            try {
                List<StackTraceElement> frames = Stacks.here();
                CatchBlock block = lastCatch;
                String stack = block != null && block.isRunningIn(frames)
                        ? Stacks.format(block.exception, Report.MAX_STACK) : Stacks.format(frames, Report.MAX_STACK);
                setErrorSite(httpStatus, stack, isTentative);
            } finally {
                outside.leave();
            }
        }
    }

    void enterCatch(CatchBlock block) {
        lastCatch = block;
    }

    /** Records the runtime error behind an exception that the service caught, if there is one. */
    void handle(Throwable exception) {
        Throwable error = subscriber == null ? null : Panics.runtimeError(exception);
        if (error != null && wantsHandled(error)) {
            Panics.Suspect described = Panics.describe(error, Panics.When.ALWAYS);
            synchronized (this) {
                panics.addHandled(described);
            }
        }
    }

    private synchronized boolean wantsHandled(Throwable error) {
        return records() && panics.wantsHandled(error);
    }

    private synchronized boolean wantsErrorSite(int httpStatus) {
        return records() && expiry == null && (errorSite == null || errorSite.yieldsTo(httpStatus));
    }

    private synchronized void setErrorSite(int httpStatus, String stack, boolean isTentative) {
        if (wantsErrorSite(httpStatus)) {
            errorSite = new ErrorSite(httpStatus, stack, allHits.stream().mapToInt(Hits::size).toArray(), isTentative);
        }
    }

    /** The tag for a call that the span makes, or null if it has none to pass on. */
    Tag tagForCall() {
        return subscriber == null ? tag : tag.withCall(newId());
    }

    synchronized void addCall(Report.Call call) {
        if (records() && calls.size() < Report.MAX_CALLS) {
            calls.add(call);
        }
    }

    /** A table that only the calling thread writes until it gives it back, or null if nothing is recorded. */
    synchronized Hits borrowHits() {
        if (!records() && !Total.ON) {
            return null;
        }
        if (!idleHits.isEmpty()) {
            return idleHits.remove(idleHits.size() - 1);
        }
        Hits hits = new Hits(comparisons);
        allHits.add(hits);
        return hits;
    }

    synchronized void returnHits(Hits hits) {
        if (records() || Total.ON) {
            idleHits.add(hits);
        }
    }

    private boolean asks(int flag) {
        return subscriber != null && (tag.flags & flag) != 0;
    }

    private boolean records() {
        return subscriber != null && !closed;
    }

    private synchronized void sendLate() {
        if (!closed) {
            closed = true;
            send(Report.LATE, 0);
        }
    }

    private void send(int flags, int httpStatus) {
        ErrorSite site = httpStatus >= 500 ? errorSite : null;
        EdgeOrder edges = EdgeOrder.drain(allHits, site == null ? null : site.sizes);
        List<Report.Panic> handled = panics.drainHandled();
        Report report = new Report(tag.serial, tag.call, id, flags, httpStatus, edges.entries, calls, logs,
                panics.drain(), comparisons == null ? Collections.emptyList() : comparisons.drain(),
                payloads == null ? Collections.emptyList() : payloads.drain(closed),
                ErrorSite.describe(site, httpStatus, edges.before), handled);
        if (comparisons != null) {
            report.requirements = comparisons.drainRequirements();
        }
        report.foundRows = foundRows.drain();
        subscriber.send(report);
        calls.clear();
        logs.clear();
        if (closed) {
            allHits.clear();
            idleHits.clear();
        }
    }
}
