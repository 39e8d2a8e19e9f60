package spanfuzz.agent.hooks;

import java.util.List;
import java.util.Map;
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
        Tag tag = baggage == null ? null : Tag.find(baggage);
        if (tag == null) {
            return null;
        }
        Span span = new Span(tag);
        if (span.ack() != null) {
            SET.of(RESPONSE_HEADERS.of(exchange), Tag.ACK, span.ack());
        }
        Scope scope = Scope.enter(span);
        return (result, failure) -> {
            try {
                span.answer((int) STATUS.of(exchange));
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
}
