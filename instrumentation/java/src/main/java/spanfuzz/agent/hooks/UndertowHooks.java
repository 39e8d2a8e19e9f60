package spanfuzz.agent.hooks;

import java.util.List;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** Opens spans in Undertow. A span lasts from an exchange's first handler to its completion, with or without servlets. */
final class UndertowHooks {
    private static final String CONNECTORS = "undertow/server/Connectors";
    private static final String EXCHANGE = "undertow/server/HttpServerExchange";
    private static final Member REQUEST_HEADERS = Member.method("getRequestHeaders");
    private static final Member RESPONSE_HEADERS = Member.method("getResponseHeaders");
    private static final Member VALUES = Member.method("get", String.class);
    private static final Member STATUS = Member.method("getStatusCode");
    private static final Member IS_COMPLETE = Member.method("isComplete");
    private static final ClassValue<Class<?>> BODY_CALLBACK =
            Callbacks.interfacesLike("undertow\\.io\\.Receiver\\$(Full|Partial)");

    private static final Attachments<Span> SPANS = new Attachments<>(Span::endHandler);

    private UndertowHooks() {
    }

    static void declare() {
        Hooks.around(CONNECTORS, "executeRootHandler", (none, arguments) -> dispatch(arguments[1]));
        Hooks.before(EXCHANGE, "startResponse", (exchange, arguments) -> acknowledge(exchange));
        Hooks.before(EXCHANGE, "invokeExchangeCompleteListeners", (exchange, arguments) -> complete(exchange));
        Hooks.before("undertow/io/AsyncReceiverImpl", "receive*",
                (receiver, arguments) -> arguments[0] = Callbacks.bind(arguments[0], BODY_CALLBACK)).replacing(0);
        Hook.Before suspect = (none, arguments) -> ErrorHooks.suspect(arguments[0], Panics.When.UNLESS_REFUSED);
        Hooks.caught(CONNECTORS, "executeRootHandler", suspect);
        Hooks.caught("undertow/servlet/handlers/ServletInitialHandler", "handleFirstRequest", suspect);
    }

    private static Exit dispatch(Object exchange) throws Throwable {
        Span span = SPANS.get(exchange);
        if (span == null) {
            List<?> baggage = (List<?>) VALUES.of(REQUEST_HEADERS.of(exchange), Tag.BAGGAGE);
            span = (boolean) IS_COMPLETE.of(exchange) ? null : Span.open(baggage == null ? null : Tag.find(baggage));
            if (span == null) {
                return Exit.untagged();
            }
            SPANS.put(exchange, span);
        }
        span.beginHandler();
        return Exit.within(span, span::endHandler);
    }

    /** This comes last, because error handling clears the headers. */
    private static void acknowledge(Object exchange) throws Throwable {
        Span span = SPANS.get(exchange);
        if (span != null && span.ack() != null) {
            Object headers = RESPONSE_HEADERS.of(exchange);
            Class<?> type = headers.getClass();
            Class<?> name = Class.forName(type.getName().replace("HeaderMap", "HttpString"), false, type.getClassLoader());
            type.getMethod("put", name, String.class)
                    .invoke(headers, name.getConstructor(String.class).newInstance(Tag.ACK), span.ack());
        }
    }

    private static void complete(Object exchange) throws Throwable {
        Span span = SPANS.remove(exchange);
        if (span != null) {
            try {
                span.answer((int) STATUS.of(exchange));
            } finally {
                span.endHandler();
            }
        }
    }
}
