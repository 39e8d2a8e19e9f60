package spanfuzz.agent.hooks;

import java.io.InputStream;
import java.io.OutputStream;
import java.util.List;
import java.util.Map;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.payloads.Payloads;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** Opens spans in the JDK's {@code HttpServer}, around a context's filters and handler. */
final class JdkServerHooks {
    private static final Member REQUEST_HEADERS = Member.method("getRequestHeaders");
    private static final Member RESPONSE_HEADERS = Member.method("getResponseHeaders");
    private static final Member STATUS = Member.method("getResponseCode");
    private static final Member SET = Member.method("set", String.class, String.class);
    private static final Member FIRST = Member.method("getFirst", String.class);
    private static final Member METHOD = Member.method("getRequestMethod");
    private static final Member TARGET = Member.method("getRequestURI");
    private static final Member REQUEST_BODY = Member.method("getRequestBody");
    private static final Member RESPONSE_BODY = Member.method("getResponseBody");
    private static final Member SET_STREAMS = Member.method("setStreams", InputStream.class, OutputStream.class);

    private JdkServerHooks() {
    }

    static void declare() {
        Hooks.around("com/sun/net/httpserver/Filter$Chain", "doFilter", JdkServerHooks::filter);
    }

    private static Exit filter(Object chain, Object[] arguments) throws Throwable {
        // The chain is entered again for each filter.
        if (Scope.span() != null) {
            return null;
        }
        Object exchange = arguments[0];
        List<?> baggage = (List<?>) ((Map<?, ?>) REQUEST_HEADERS.of(exchange)).get("Baggage");
        Span span = Span.open(baggage == null ? null : Tag.find(baggage));
        if (span == null) {
            return Exit.untagged();
        }
        Exchange served = span.payloads() == null ? null : copy(exchange, span.payloads());
        if (span.ack() != null) {
            SET.of(RESPONSE_HEADERS.of(exchange), Tag.ACK, span.ack());
        }
        Scope scope = Scope.enter(span);
        return (result, failure) -> {
            try {
                span.answer((int) STATUS.of(exchange));
                if (served != null) {
                    served.response().type(FIRST.of(RESPONSE_HEADERS.of(exchange), "Content-Type"));
                }
                if (failure != null) {
                    span.panic(failure, Panics.When.ALWAYS);
                }
            } finally {
                scope.leave();
                span.endHandler();
            }
            return result;
        };
    }

    private static Exchange copy(Object exchange, Payloads payloads) throws Throwable {
        Exchange served = payloads.serve("http", METHOD.of(exchange) + " " + TARGET.of(exchange));
        served.request().type(FIRST.of(REQUEST_HEADERS.of(exchange), "Content-Type"));
        SET_STREAMS.of(exchange, served.request().copying((InputStream) REQUEST_BODY.of(exchange)),
                served.response().copying((OutputStream) RESPONSE_BODY.of(exchange)));
        return served;
    }
}
