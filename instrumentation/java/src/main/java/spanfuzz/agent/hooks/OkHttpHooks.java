package spanfuzz.agent.hooks;

import java.net.URL;
import java.util.List;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Call;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Tags the calls of OkHttp 3 to 5. A call begins before the interceptor that connects, so that a refused connection
 * counts. Its tag is written in the last interceptor, after the service's own.
 */
final class OkHttpHooks {
    private static final Member CALL = Member.method("call");
    private static final Member REQUEST = Member.method("request");
    private static final Member SET_REQUEST = Member.setter("request");
    private static final Member METHOD = Member.method("method");
    private static final Member URL = Member.method("url");
    private static final Member HOST = Member.method("host");
    private static final Member PORT = Member.method("port");
    private static final Member PATH = Member.method("encodedPath");
    private static final Member CODE = Member.method("code");
    private static final Member HEADER = Member.method("header", String.class);
    private static final Member HEADERS = Member.method("headers", String.class);
    private static final Member NEW_BUILDER = Member.method("newBuilder");
    private static final Member SET_HEADER = Member.method("header", String.class, String.class);
    private static final Member REMOVE_HEADER = Member.method("removeHeader", String.class);
    private static final Member BUILD = Member.method("build");

    /** The current attempt of each of OkHttp's calls. */
    private static final Attachments<Call> ATTEMPTS = new Attachments<>(call -> call.failed("abandoned"));

    private OkHttpHooks() {
    }

    static void declare() {
        Hooks.around("internal/connection/ConnectInterceptor", "intercept", OkHttpHooks::connect);
        Hooks.before("internal/http/CallServerInterceptor", "intercept", OkHttpHooks::send);
        // A queued call reaches its executor later, from the thread of whichever call ends first.
        Hook.Before enqueue = (dispatcher, arguments) -> Tasks.attach(arguments[0], Scope.cause());
        Hooks.before("okhttp3/Dispatcher", "enqueue*", enqueue);
        Hook run = (call, arguments) -> Tasks.enter(call);
        Hooks.around("internal/connection/RealCall$AsyncCall", "run", run);
        Hooks.around("okhttp3/RealCall$AsyncCall", "execute", run);
    }

    private static Exit connect(Object interceptor, Object[] arguments) throws Throwable {
        Span span = Scope.span();
        if (span == null) {
            return null;
        }
        Object owner = CALL.of(arguments[0]);
        Object request = REQUEST.of(arguments[0]);
        Object url = URL.of(request);
        String method = (String) METHOD.of(request);
        Call call = Call.begin(span, method, (String) HOST.of(url), (int) PORT.of(url), (String) PATH.of(url));
        if (call == null) {
            return null;
        }
        ATTEMPTS.put(owner, call);
        return (response, failure) -> {
            ATTEMPTS.remove(owner);
            if (failure != null) {
                call.failed(failure);
                return null;
            }
            String ack = (String) HEADER.of(response, Tag.ACK);
            call.answered((int) CODE.of(response), ack);
            return ack == null ? response : BUILD.of(REMOVE_HEADER.of(NEW_BUILDER.of(response), Tag.ACK));
        };
    }

    private static void send(Object interceptor, Object[] arguments) throws Throwable {
        Object chain = arguments[0];
        Call call = Scope.span() == null ? null : ATTEMPTS.get(CALL.of(chain));
        if (call != null) {
            Object request = REQUEST.of(chain);
            Object builder = NEW_BUILDER.of(request);
            SET_HEADER.of(builder, Tag.BAGGAGE, call.tag().baggage((List<?>) HEADERS.of(request, Tag.BAGGAGE)));
            if (HEADER.of(request, Tag.TRACEPARENT) == null) {
                SET_HEADER.of(builder, Tag.TRACEPARENT, call.tag().traceparent());
            }
            SET_REQUEST.of(chain, BUILD.of(builder));
        }
    }
}
