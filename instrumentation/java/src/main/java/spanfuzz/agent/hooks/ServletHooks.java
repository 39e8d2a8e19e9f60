package spanfuzz.agent.hooks;

import java.util.Arrays;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Opens spans in servlet containers, for javax and jakarta alike.
 *
 * <p>In Tomcat and Jetty a span lasts from a request's first dispatch to its completion, so it covers filters,
 * asynchronous dispatches and error pages. {@link UndertowHooks} does the same. In any other container it covers one
 * call of {@code HttpServlet.service}.
 */
final class ServletHooks {
    static final List<String> JETTY_WITH_HTTP_CHANNEL =
            Arrays.asList("jetty/server/", "jetty/ee8/nested/", "jetty/ee9/nested/");
    static final List<String> JETTY_WITH_SERVLET_CHANNEL = Arrays.asList("jetty/ee10/servlet/", "jetty/ee11/servlet/");

    private static final Member HEADER = Member.method("getHeader", String.class);
    private static final Member HEADERS = Member.method("getHeaders", String.class);
    private static final Member SET_HEADER = Member.method("setHeader", String.class, String.class);
    private static final Member STATUS = Member.method("getStatus");
    private static final Member DISPATCHER_TYPE = Member.method("getDispatcherType");
    private static final Member REQUEST = Member.method("getRequest");
    private static final Member RESPONSE = Member.method("getResponse");
    private static final Member NOTE = Member.method("getNote", int.class);
    private static final Member CONTEXT_REQUEST = Member.method("getServletContextRequest");
    private static final Member CONTEXT_RESPONSE = Member.method("getServletContextResponse");
    private static final Member API_REQUEST = Member.method("getServletApiRequest");
    private static final Member API_RESPONSE = Member.method("getServletApiResponse");
    /** Where Tomcat's connector keeps the servlet request. */
    private static final int ADAPTER_NOTE = 1;

    /** The span of each request in progress, by the container's object for that request. */
    private static final Attachments<Span> SPANS = new Attachments<>(Span::endHandler);

    /** Leads from the container's object to its servlet request or response. */
    @FunctionalInterface
    private interface Path {
        Object from(Object exchange) throws Throwable;
    }

    /** One container's way to a request and to its response. */
    private static final class Container {
        private final Path request;
        private final Path response;

        Container(Path request, Path response) {
            this.request = request;
            this.response = response;
        }

        Exit dispatch(Object exchange) throws Throwable {
            Span span = SPANS.get(exchange);
            if (span == null) {
                span = Span.open(tagOf(request.from(exchange)));
                if (span == null) {
                    return Exit.untagged();
                }
                SPANS.put(exchange, span);
                acknowledge(response.from(exchange), span);
                ServletBodies.begin(span, request.from(exchange));
            }
            span.beginHandler();
            return Exit.within(span, span::endHandler);
        }

        void complete(Object exchange) throws Throwable {
            Span span = SPANS.remove(exchange);
            if (span != null) {
                try {
                    span.answer((int) STATUS.of(response.from(exchange)));
                    ServletBodies.end(span, response.from(exchange));
                } finally {
                    span.endHandler();
                }
            }
        }

        /** Error handling resets the response, and with it the acknowledgement. */
        void acknowledgeAgain(Object exchange) throws Throwable {
            Span span = SPANS.get(exchange);
            if (span != null) {
                acknowledge(response.from(exchange), span);
            }
        }
    }

    private ServletHooks() {
    }

    static void declare() {
        declareTomcat();
        Container channel = new Container(REQUEST::of, RESPONSE::of);
        Member channelOfResponse = Member.method("getHttpChannel");
        for (String jetty : JETTY_WITH_HTTP_CHANNEL) {
            declareJetty(jetty + "HttpChannel", channel);
            Hooks.after(jetty + "Response", "reset",
                    (response, arguments) -> channel.acknowledgeAgain(channelOfResponse.of(response)));
        }
        Container servletChannel = new Container(
                self -> API_REQUEST.of(CONTEXT_REQUEST.of(self)), self -> API_RESPONSE.of(CONTEXT_RESPONSE.of(self)));
        Member servletChannelOfResponse = Member.getter("_servletChannel");
        for (String jetty : JETTY_WITH_SERVLET_CHANNEL) {
            declareJetty(jetty + "ServletChannel", servletChannel);
            Hooks.after(jetty + "ServletContextResponse", "reset",
                    (response, arguments) -> servletChannel.acknowledgeAgain(servletChannelOfResponse.of(response)));
        }
        for (String context : Arrays.asList("catalina/core/AsyncContextImpl", "AsyncContextState")) {
            Hooks.before(context, "start/1", (self, arguments) -> arguments[0] = Tasks.wrap(arguments[0])).replacing(0);
        }
        Hooks.around("servlet/http/HttpServlet", "service", ServletHooks::service);
    }

    /** The span of a request in progress, by the container's object for it, or null. */
    static Span spanOf(Object exchange) {
        return SPANS.get(exchange);
    }

    static Span spanOfCoyote(Object request) throws Throwable {
        return spanOf(NOTE.of(request, ADAPTER_NOTE));
    }

    private static void declareTomcat() {
        Container tomcat = new Container(request -> request, RESPONSE::of);
        Hooks.around("catalina/core/StandardEngineValve", "invoke", (valve, arguments) -> tomcat.dispatch(arguments[0]));
        Hooks.around("catalina/connector/CoyoteAdapter", "asyncDispatch",
                (adapter, arguments) -> tomcat.dispatch(NOTE.of(arguments[0], ADAPTER_NOTE)));
        Hooks.before("catalina/connector/Request", "recycle", (request, arguments) -> tomcat.complete(request));
        Member request = Member.getter("request");
        Hooks.after("catalina/connector/Response", "reset/0",
                (response, arguments) -> tomcat.acknowledgeAgain(request.of(response)));
        Hooks.before("catalina/core/StandardWrapperValve", "exception",
                (valve, arguments) -> ErrorHooks.suspect(arguments[2], Panics.When.UNLESS_REFUSED));
    }

    private static void declareJetty(String channel, Container jetty) {
        Hooks.around(channel, "handle/0", (self, arguments) -> jetty.dispatch(self));
        Hooks.before(channel, "onCompleted", (self, arguments) -> jetty.complete(self));
        Hooks.before(channel, "handleException",
                (self, arguments) -> ErrorHooks.suspect(arguments[0], Panics.When.UNLESS_REFUSED));
    }

    /** Opens a span where no container did. An error page would open a second one, so it goes without. */
    private static Exit service(Object servlet, Object[] arguments) throws Throwable {
        Span span = Scope.span() == null ? Span.open(tagOf(arguments[0])) : null;
        if (span == null && Scope.cause() == null) {
            return Exit.untagged();
        }
        if (span == null || !DISPATCHER_TYPE.of(arguments[0]).toString().equals("REQUEST")) {
            return null;
        }
        acknowledge(arguments[1], span);
        Scope scope = Scope.enter(span);
        return (result, failure) -> {
            try {
                span.answer(failure == null ? (int) STATUS.of(arguments[1]) : 500);
                ErrorHooks.suspect(failure, Panics.When.ALWAYS);
            } finally {
                scope.leave();
                span.endHandler();
            }
            return result;
        };
    }

    private static Tag tagOf(Object request) throws Throwable {
        String first = (String) HEADER.of(request, Tag.BAGGAGE);
        if (first == null) {
            return null;
        }
        Tag tag = Tag.find(first);
        return tag != null ? tag : Tag.find(Collections.list((Enumeration<?>) HEADERS.of(request, Tag.BAGGAGE)));
    }

    private static void acknowledge(Object response, Span span) throws Throwable {
        String ack = span.ack();
        if (ack != null) {
            SET_HEADER.of(response, Tag.ACK, ack);
        }
    }
}
