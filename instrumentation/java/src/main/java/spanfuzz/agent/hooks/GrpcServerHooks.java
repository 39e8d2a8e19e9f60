package spanfuzz.agent.hooks;

import java.util.Arrays;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Opens spans in grpc-java's server, above its transports. A span lasts from a stream's creation to its close or
 * cancellation, and the interceptors and every callback run in it.
 */
final class GrpcServerHooks {
    private static final String INTERNAL = "grpc/internal/";
    private static final Member STREAM = Member.getter("stream");
    private static final Member CALL = Member.getter("call");
    private static final Member HEADERS_SENT = Member.getter("headersSent");

    private static final Attachments<Span> BY_STREAM = new Attachments<>(Span::endHandler);
    /** The request's metadata is all that leads from a stream's creation to the start of its handler. */
    private static final Attachments<Span> BY_METADATA = new Attachments<>(span -> { });

    private GrpcServerHooks() {
    }

    static void declare() {
        String transport = INTERNAL + "ServerImpl$ServerTransportListenerImpl";
        Hooks.before(transport, "streamCreated", GrpcServerHooks::open);
        Hooks.around(transport, "startWrappedCall", GrpcServerHooks::start);
        String listener = INTERNAL + "ServerCallImpl$ServerStreamListenerImpl";
        for (String callback : Arrays.asList("messagesAvailable", "halfClosed", "onReady")) {
            Hooks.around(listener, callback, (self, arguments) -> handle(BY_STREAM.get(STREAM.of(CALL.of(self)))));
        }
        Hooks.around(listener, "closed", GrpcServerHooks::cancelled);
        Hooks.before(INTERNAL + "AbstractServerStream", "writeHeaders",
                (stream, arguments) -> acknowledge(BY_STREAM.get(stream), arguments[0]));
        Hooks.around(INTERNAL + "AbstractServerStream", "close", GrpcServerHooks::close);

        Hooks.tap("grpc/MethodDescriptor", "parseRequest", (method, arguments) -> (message, failure) -> {
            if (Span.served(Scope.span()) != null) {
                Grpc.copy(message, Span.served(Scope.span()).request());
            }
            return message;
        });
        Hooks.tap(INTERNAL + "ServerCallImpl", "sendMessage", (call, arguments) -> {
            Exchange served = Span.served(BY_STREAM.get(STREAM.of(call)));
            if (served != null) {
                Grpc.copy(arguments[0], served.response());
            }
            return null;
        });
    }

    private static void open(Object transport, Object[] arguments) throws Throwable {
        Span span = Span.open(Tag.find(Grpc.values(arguments[2], Tag.BAGGAGE)));
        if (span != null) {
            BY_STREAM.put(arguments[0], span);
            BY_METADATA.put(arguments[2], span);
            if (span.payloads() != null) {
                span.payloads().serve("grpc", "/" + arguments[1]);
            }
        }
    }

    /** Where the metadata stands among the arguments differs between versions. */
    private static Exit start(Object transport, Object[] arguments) {
        Span span = null;
        for (int at = 0; span == null && at < arguments.length; at++) {
            span = arguments[at] == null ? null : BY_METADATA.remove(arguments[at]);
        }
        return handle(span);
    }

    /** An untagged call's callback may run inside another call's, on a direct executor. */
    private static Exit handle(Span span) {
        if (span == null) {
            return Exit.untagged();
        }
        span.beginHandler();
        return Exit.handling(span);
    }

    private static Exit close(Object stream, Object[] arguments) throws Throwable {
        Span span = BY_STREAM.remove(stream);
        if (span == null) {
            return null;
        }
        try {
            int status = Grpc.httpStatus(arguments[0]);
            span.answer(status);
            if (Grpc.cause(arguments[0]) != null) {
                span.panic(Grpc.cause(arguments[0]), Panics.When.IF_SERVER_ERROR);
            } else if (status >= 500) {
                span.noteErrorStatus(status, false);
            }
            acknowledge((boolean) HEADERS_SENT.of(stream) ? null : span, arguments[1]);
        } finally {
            span.endHandler();
        }
        return null;
    }

    /** A stream that the service closed has no span by now. */
    private static Exit cancelled(Object listener, Object[] arguments) throws Throwable {
        int status = Grpc.httpStatus(arguments[0]);
        Span span = BY_STREAM.remove(STREAM.of(CALL.of(listener)));
        if (span == null) {
            return Exit.untagged();
        }
        span.answer(status);
        return Exit.handling(span);
    }

    private static void acknowledge(Span span, Object metadata) throws ReflectiveOperationException {
        if (span != null && span.ack() != null) {
            Grpc.set(metadata, Tag.ACK, span.ack());
        }
    }
}
