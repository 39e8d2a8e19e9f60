package spanfuzz.agent.hooks;

import java.util.Arrays;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Call;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** Tags the calls of grpc-java, below the service's interceptors, and runs their listeners in the caller's span. */
final class GrpcClientHooks {
    private static final String CALL = "grpc/internal/ClientCallImpl";
    private static final String LISTENER = CALL + "$ClientStreamListenerImpl";
    private static final String DELAYED = "grpc/internal/DelayedClientCall";
    private static final Member METHOD = Member.getter("method");
    private static final Member FULL_NAME = Member.method("getFullMethodName");
    private static final Member CALL_OF_LISTENER = Member.getter("this$0");
    private static final Member LISTENER_OF_EVENT = Member.getter("this$1");

    private static final Attachments<Open> CALLS = new Attachments<>(open -> open.call.failed("abandoned"));
    /** The call whose messages the thread is reading. */
    private static final ThreadLocal<Exchange> READING = new ThreadLocal<>();

    private static final class Open {
        private final Span span;
        private final Call call;
        private final Exchange exchange;
        private volatile boolean answered;
        private volatile String ack;

        Open(Span span, Call call) {
            this.span = span;
            this.call = call;
            this.exchange = call.copy(null);
        }

        void takeAck(Object metadata) throws ReflectiveOperationException {
            Grpc.values(metadata, Tag.ACK).forEach(value -> ack = (String) value);
            Grpc.set(metadata, Tag.ACK, null);
        }
    }

    private GrpcClientHooks() {
    }

    static void declare() {
        // A channel has no thread: whoever finds its queue idle runs everybody's tasks, and starts their calls.
        Hooks.around("grpc/SynchronizationContext", "drain", (context, arguments) -> Exit.within(null));
        // Until a channel has resolved its name, calls wait, and so do their first events.
        Hooks.before(DELAYED, "start", (call, arguments) -> Tasks.submit(arguments[1]));
        Hooks.after(DELAYED + "$DelayedListener", "<init>", (listener, arguments) -> Tasks.attach(listener, Scope.span()));
        Hooks.around(DELAYED + "$DelayedListener", "drainPendingCallbacks", (listener, arguments) -> Tasks.enter(listener));
        Hooks.before(CALL, "start", GrpcClientHooks::start);
        Hooks.around(CALL, "start", (call, arguments) -> Tasks.enter(arguments[1]));
        Hooks.before(LISTENER, "headersRead", (listener, arguments) -> {
            Open open = CALLS.get(CALL_OF_LISTENER.of(listener));
            if (open != null) {
                open.answered = true;
                open.takeAck(arguments[0]);
            }
        });
        for (String event : Arrays.asList("HeadersRead", "MessagesAvailable", "StreamOnReady")) {
            Hooks.around(LISTENER + "$1" + event, "runInContext", GrpcClientHooks::deliver);
        }
        Hooks.around(CALL, "closeObserver", GrpcClientHooks::close);

        Hooks.tap(CALL, "sendMessage", (call, arguments) -> {
            Open open = CALLS.get(call);
            if (open != null && open.exchange != null) {
                Grpc.copy(arguments[0], open.exchange.request());
            }
            return null;
        });
        Hooks.tap("grpc/MethodDescriptor", "parseResponse", (method, arguments) -> (message, failure) -> {
            if (READING.get() != null) {
                Grpc.copy(message, READING.get().response());
            }
            return message;
        });
    }

    private static void start(Object self, Object[] arguments) throws Throwable {
        Span span = Scope.span();
        Call call = span == null ? null : Call.begin(span, "grpc", "/" + FULL_NAME.of(METHOD.of(self)));
        if (call != null) {
            CALLS.put(self, new Open(span, call));
            Object metadata = arguments[1];
            Grpc.set(metadata, Tag.BAGGAGE, call.tag().baggage(Grpc.values(metadata, Tag.BAGGAGE)));
            if (!Grpc.values(metadata, Tag.TRACEPARENT).iterator().hasNext()) {
                Grpc.set(metadata, Tag.TRACEPARENT, call.tag().traceparent());
            }
        }
    }

    private static Exit deliver(Object event, Object[] arguments) throws Throwable {
        Open open = CALLS.get(CALL_OF_LISTENER.of(LISTENER_OF_EVENT.of(event)));
        Exchange outer = READING.get();
        if (open == null && outer == null) {
            return null;
        }
        READING.set(open == null ? null : open.exchange);
        return Exit.within(open == null ? null : open.span, () -> READING.set(outer));
    }

    private static Exit close(Object self, Object[] arguments) throws Throwable {
        Open open = CALLS.remove(self);
        if (open == null) {
            return null;
        }
        open.takeAck(arguments[2]);
        int status = Grpc.httpStatus(arguments[1]);
        Throwable cause = Grpc.cause(arguments[1]);
        // The listener is still to run, so the end of the call must not be the end of the span.
        boolean held = open.span.beginTask();
        if (cause != null && !open.answered) {
            open.call.failed(cause);
        } else {
            open.call.answered(status, open.ack);
        }
        if (open.exchange != null) {
            open.exchange.end();
        }
        return held ? Exit.within(open.span, open.span::endTask) : null;
    }
}
