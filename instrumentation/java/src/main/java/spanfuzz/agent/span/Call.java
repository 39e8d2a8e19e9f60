package spanfuzz.agent.span;

import java.util.concurrent.CompletionException;
import java.util.concurrent.atomic.AtomicBoolean;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.payloads.Payloads;

/** One outgoing request. It is a task of its span until it ends, and only its first end counts. */
public final class Call {
    private final Span span;
    private final Tag tag;
    private final String protocol;
    private final String operation;
    private final AtomicBoolean ended = new AtomicBoolean();

    private Call(Span span, Tag tag, String protocol, String operation) {
        this.span = span;
        this.tag = tag;
        this.protocol = protocol;
        this.operation = operation;
    }

    /** Begins a call, or returns null if the span is closed or has no tag. */
    public static Call begin(Span span, String protocol, String operation) {
        Tag tag = span.tagForCall();
        return tag != null && span.beginTask() ? new Call(span, tag, protocol, operation) : null;
    }

    /**
     * Begins an HTTP call.
     *
     * @param port the port, or -1 for the scheme's own
     * @param target the path, with or without a query, or the whole URL as a proxy gets it
     */
    public static Call begin(Span span, String method, String host, int port, String target) {
        String path = target == null ? "" : target.split("[?#]", 2)[0].replaceFirst("^\\w+://[^/]*", "");
        String operation = method + " " + host + (port < 0 ? "" : ":" + port) + (path.isEmpty() ? "/" : path);
        return begin(span, "http", operation);
    }

    public Tag tag() {
        return tag;
    }

    /** Begins to copy the call's bodies, or returns null if nobody asked for them. The query may be null. */
    public Exchange copy(String query) {
        Payloads payloads = span.payloads();
        return payloads == null ? null : payloads.call(tag.call, protocol, operation + (query == null ? "" : "?" + query));
    }

    /** Ends the call with a response, whose acknowledgement header may be null. */
    public void answered(int status, String ack) {
        end(Math.max(status, 0), Tag.parseAck(ack), "");
    }

    public void failed(Throwable failure) {
        boolean wrapped = failure instanceof CompletionException && failure.getCause() != null;
        failed((wrapped ? failure.getCause() : failure).toString());
    }

    public void failed(String error) {
        end(0, 0, error);
    }

    private void end(int status, long ack, String error) {
        if (!ended.getAndSet(true)) {
            span.addCall(new Report.Call(tag.call, ack, protocol, operation, status, error));
            span.endTask();
        }
    }
}
