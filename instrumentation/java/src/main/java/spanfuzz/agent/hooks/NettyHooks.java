package spanfuzz.agent.hooks;

import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import spanfuzz.agent.payloads.Body;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Opens spans in Netty's HTTP/1 server. A span lasts from the decoding of a request to the encoding of the end of
 * its response. The pipeline runs in it for each piece of that request.
 */
final class NettyHooks {
    private static final String CONTEXT = "netty/channel/AbstractChannelHandlerContext";
    private static final String EXECUTORS = "netty/util/concurrent/";
    static final String HTTP = "netty.handler.codec.http.";

    private static final LibraryType REQUEST = new LibraryType(HTTP + "HttpRequest");
    static final LibraryType RESPONSE = new LibraryType(HTTP + "HttpResponse");
    private static final LibraryType PIECE = new LibraryType(HTTP + "HttpObject");
    static final LibraryType LAST_PIECE = new LibraryType(HTTP + "LastHttpContent");
    private static final LibraryType DECODER =
            new LibraryType(HTTP + "HttpRequestDecoder", HTTP + "HttpServerCodec");
    private static final LibraryType CONTENT = new LibraryType(HTTP + "HttpContent");
    private static final LibraryType BUFFER = new LibraryType("netty.buffer.ByteBuf");

    private static final Member HANDLER = Member.method("handler");
    static final Member CHANNEL = Member.method("channel");
    static final Member HEADERS = Member.method("headers");
    static final Member GET_ALL = Member.method("getAll", String.class);
    static final Member SET = Member.method("set", String.class, Object.class);
    private static final Member STATUS = Member.method("status");
    private static final Member CODE = Member.method("code");
    static final Member GET = Member.method("get", String.class);
    static final Member METHOD = Member.method("method");
    static final Member TARGET = Member.method("uri");
    private static final Member BUFFER_OF = Member.method("content");
    private static final Member BYTES = Member.method("nioBuffer");

    private static final Attachments<Connection> CONNECTIONS = new Attachments<>(Connection::close);

    /** The requests of one channel that await their responses, tagged or not, in the order that those must have. */
    private static final class Connection {
        private final Deque<Optional<Span>> unanswered = new ArrayDeque<>();
        /** Set during a response like 100 Continue, which another one follows. */
        private boolean interim;

        void close() {
            while (!unanswered.isEmpty()) {
                unanswered.poll().ifPresent(Span::endHandler);
            }
        }
    }

    private NettyHooks() {
    }

    static void declare() {
        Hooks.around(CONTEXT, "fireChannelRead", NettyHooks::read);
        Hooks.before("netty/handler/codec/http/HttpObjectEncoder", "encode", NettyHooks::encode);
        Hooks.before("netty/channel/DefaultChannelPipeline", "fireChannelUnregistered", (pipeline, arguments) -> {
            NettyClientHooks.closed(CHANNEL.of(pipeline));
            Connection connection = CONNECTIONS.remove(CHANNEL.of(pipeline));
            if (connection != null) {
                connection.close();
            }
        });
        Hooks.before(CONTEXT, "invokeExceptionCaught/1", (context, arguments) -> {
            if (Scope.span() != null) {
                Scope.span().panic((Throwable) arguments[0], Panics.When.UNLESS_REFUSED);
            }
        });

        Hooks.before(EXECUTORS + "SingleThreadEventExecutor", "addTask",
                (executor, arguments) -> Tasks.submit(arguments[0]));
        for (String executor : Arrays.asList("AbstractEventExecutor", "SingleThreadEventExecutor", "DefaultEventExecutor")) {
            Hooks.runsTasks(EXECUTORS + executor, "*");
        }
        Hooks.before(EXECUTORS + "AbstractScheduledEventExecutor", "schedule/3",
                (executor, arguments) -> arguments[0] = Tasks.wrap(arguments[0])).replacing(0);
    }

    private static Exit read(Object context, Object[] arguments) throws Throwable {
        Object message = arguments[0];
        if (!PIECE.has(message)) {
            return null;
        }
        if (!DECODER.has(HANDLER.of(context))) {
            return NettyClientHooks.receive(CHANNEL.of(context), HANDLER.of(context), message);
        }
        Connection connection = connectionOf(CHANNEL.of(context));
        if (REQUEST.has(message)) {
            Tag tag = Tag.find((List<?>) GET_ALL.of(HEADERS.of(message), Tag.BAGGAGE));
            connection.unanswered.add(Optional.ofNullable(Span.open(tag)));
        }
        Span span = connection.unanswered.isEmpty() ? null : connection.unanswered.getLast().orElse(null);
        if (span == null) {
            // Reading may resume in a task of an earlier request.
            return Exit.untagged();
        }
        if (span.payloads() != null) {
            if (REQUEST.has(message)) {
                span.payloads().serve("http", METHOD.of(message) + " " + TARGET.of(message));
            }
            copy(message, Span.served(span).request());
        }
        span.beginHandler();
        return Exit.within(span, span::endHandler);
    }

    private static Connection connectionOf(Object channel) {
        Connection connection = CONNECTIONS.get(channel);
        if (connection == null) {
            connection = new Connection();
            CONNECTIONS.put(channel, connection);
        }
        return connection;
    }

    private static void encode(Object encoder, Object[] arguments) throws Throwable {
        Object message = arguments[1];
        if (REQUEST.has(message)) {
            NettyClientHooks.send(CHANNEL.of(arguments[0]), message);
            return;
        }
        Connection connection = CONNECTIONS.get(CHANNEL.of(arguments[0]));
        if (connection == null || connection.unanswered.isEmpty()) {
            return;
        }
        Span span = connection.unanswered.getFirst().orElse(null);
        if (RESPONSE.has(message)) {
            int status = statusOf(message);
            connection.interim = isInterim(status);
            if (span != null && span.ack() != null && !connection.interim) {
                span.answer(status);
                acknowledge(message, span);
            }
        }
        if (Span.served(span) != null) {
            copy(message, Span.served(span).response());
        }
        if (LAST_PIECE.has(message) && !connection.interim) {
            connection.unanswered.poll().ifPresent(Span::endHandler);
        }
    }

    static int statusOf(Object response) throws Throwable {
        return (int) CODE.of(STATUS.of(response));
    }

    /** Whether another response follows one of this status, as after 100 Continue. */
    static boolean isInterim(int status) {
        return status < 200 && status != 101;
    }

    private static void copy(Object piece, Body body) throws Throwable {
        if (REQUEST.has(piece) || RESPONSE.has(piece)) {
            body.type(GET.of(HEADERS.of(piece), "content-type"));
        }
        Object buffer = CONTENT.has(piece) ? BUFFER_OF.of(piece) : piece;
        if (BUFFER.has(buffer)) {
            body.add((ByteBuffer) BYTES.of(buffer));
        }
    }

    private static void acknowledge(Object response, Span span) throws Throwable {
        try {
            SET.of(HEADERS.of(response), Tag.ACK, span.ack());
        } catch (UnsupportedOperationException readOnly) {
            // The report is still sent, and the fuzzer's Sync finds it.
        }
    }
}
