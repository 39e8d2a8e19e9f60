package spanfuzz.agent.hooks;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Call;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Tags the calls of Netty's HTTP/1 client, which WebClient and Vert.x use. A call lasts from the encoding of its request
 * to the decoding of the end of its response, and the pipeline runs in its span for each piece of that response.
 */
final class NettyClientHooks {
    private static final LibraryType DECODER =
            new LibraryType(NettyHooks.HTTP + "HttpResponseDecoder", NettyHooks.HTTP + "HttpClientCodec");
    private static final Member REMOVE = Member.method("remove", String.class);

    /** The span of a channel's next request, where the library may write that from another scope. */
    private static final Attachments<Optional<Span>> NEXT = new Attachments<>(span -> { });
    /** The calls of each channel that await their responses, in order. */
    private static final Attachments<Deque<Pending>> CHANNELS = new Attachments<>(NettyClientHooks::close);

    private static final class Pending {
        private final Span cause;
        /** Null if the request has no tag. */
        private final Call call;
        private int status;
        private String ack;

        Pending(Span cause, Call call) {
            this.cause = cause;
            this.call = call;
        }

        void end() {
            if (call != null && status == 0) {
                call.failed("the connection was closed before a response came");
            } else if (call != null) {
                call.answered(status, ack);
            }
        }
    }

    private NettyClientHooks() {
    }

    static void declare() {
        // The later hook is entered first, so the span is in place for the other.
        String handler = "netty/http/client/HttpClientConnect$HttpClientHandler";
        Hooks.before(handler, "requestWithBody",
                (self, arguments) -> NEXT.put(NettyHooks.CHANNEL.of(arguments[0]), Optional.ofNullable(Scope.cause())));
        Hooks.carries(handler, "requestWithBody");
    }

    static void send(Object channel, Object request) throws Throwable {
        Optional<Span> announced = NEXT.remove(channel);
        Span cause = announced == null ? Scope.cause() : announced.orElse(null);
        Object headers = NettyHooks.HEADERS.of(request);
        Call call = null;
        if (cause != null && cause != Span.UNTAGGED) {
            String method = NettyHooks.METHOD.of(request).toString();
            String host = String.valueOf(NettyHooks.GET.of(headers, "host"));
            call = Call.begin(cause, method, host, -1, (String) NettyHooks.TARGET.of(request));
        }
        if (CHANNELS.get(channel) == null) {
            CHANNELS.put(channel, new ArrayDeque<>());
        }
        CHANNELS.get(channel).add(new Pending(cause, call));
        if (call != null) {
            List<?> baggage = (List<?>) NettyHooks.GET_ALL.of(headers, Tag.BAGGAGE);
            NettyHooks.SET.of(headers, Tag.BAGGAGE, call.tag().baggage(baggage));
            if (NettyHooks.GET.of(headers, Tag.TRACEPARENT) == null) {
                NettyHooks.SET.of(headers, Tag.TRACEPARENT, call.tag().traceparent());
            }
        }
    }

    static Exit receive(Object channel, Object handler, Object piece) throws Throwable {
        Deque<Pending> calls = DECODER.has(handler) ? CHANNELS.get(channel) : null;
        Pending pending = calls == null ? null : calls.peek();
        if (pending == null) {
            return null;
        }
        if (NettyHooks.RESPONSE.has(piece)) {
            pending.status = NettyHooks.statusOf(piece);
            if (pending.call != null) {
                pending.ack = (String) NettyHooks.GET.of(NettyHooks.HEADERS.of(piece), Tag.ACK);
                REMOVE.of(NettyHooks.HEADERS.of(piece), Tag.ACK);
            }
        }
        if (!NettyHooks.LAST_PIECE.has(piece) || NettyHooks.isInterim(pending.status)) {
            return Exit.within(pending.cause);
        }
        calls.poll();
        // The call is listed before the service can answer, and the span waits for what the last piece sets off.
        boolean isHeld = pending.call != null && pending.cause.beginTask();
        pending.end();
        return Exit.within(pending.cause, isHeld ? pending.cause::endTask : () -> { });
    }

    static void closed(Object channel) {
        Deque<Pending> calls = CHANNELS.remove(channel);
        if (calls != null) {
            close(calls);
        }
    }

    private static void close(Deque<Pending> calls) {
        calls.forEach(Pending::end);
    }
}
