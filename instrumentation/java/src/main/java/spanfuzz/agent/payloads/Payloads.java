package spanfuzz.agent.payloads;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import spanfuzz.agent.link.Report;

/** The calls and SQL statements of a span whose tag asked for payloads. */
public final class Payloads {
    private static volatile boolean everAsked;

    private final long servedCall;
    private final List<Source> sources = new ArrayList<>();
    private volatile Exchange served;

    /** A payload that may still grow. */
    interface Source {
        boolean hasEnded();

        Report.Payload payload();
    }

    public Payloads(long servedCall) {
        this.servedCall = servedCall;
        everAsked = true;
    }

    /** Until a tag first asks, the hooks that only copy payloads do nothing. */
    public static boolean everAsked() {
        return everAsked;
    }

    /** Begins to copy the call that opened the span. */
    public Exchange serve(String protocol, String operation) {
        served = add(new Exchange(servedCall, true, protocol, operation));
        return served;
    }

    /** The call that opened the span, or null if its server's hook copies nothing. */
    public Exchange served() {
        return served;
    }

    public Exchange call(long call, String protocol, String operation) {
        return add(new Exchange(call, false, protocol, operation));
    }

    /** The payloads that have ended, or all of them for the span's last report. */
    public synchronized List<Report.Payload> drain(boolean last) {
        List<Report.Payload> drained = new ArrayList<>();
        for (Iterator<Source> each = sources.iterator(); each.hasNext();) {
            Source source = each.next();
            if (last || source.hasEnded()) {
                drained.add(source.payload());
                each.remove();
            }
        }
        return drained;
    }

    /** Past the limit a source can still be filled, and is never reported. */
    synchronized <T extends Source> T add(T source) {
        if (sources.size() < Report.MAX_PAYLOADS) {
            sources.add(source);
        }
        return source;
    }
}
