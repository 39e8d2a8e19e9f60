package spanfuzz.agent.hooks;

import java.nio.ByteBuffer;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** Copies the bodies that Tomcat and Jetty serve: a request as it is read, and a response before it is compressed. */
final class ServletBodies {
    private static final Member METHOD = Member.method("getMethod");
    private static final Member PATH = Member.method("getRequestURI");
    private static final Member QUERY = Member.method("getQueryString");
    private static final Member TYPE = Member.method("getContentType");
    private static final Member BUFFER = Member.method("getByteBuffer");
    private static final Member REQUEST = Member.method("getRequest");

    private ServletBodies() {
    }

    static void declare() {
        Hooks.tap("apache/coyote/Request", "doRead/1", (request, arguments) -> {
            Exchange served = Span.served(ServletHooks.spanOfCoyote(request));
            return served == null ? null : (count, failure) -> {
                if (failure == null && (int) count > 0) {
                    served.request().add((ByteBuffer) BUFFER.of(arguments[0]));
                }
                return count;
            };
        });
        Hooks.tap("apache/coyote/Response", "doWrite/1",
                (response, arguments) -> write(ServletHooks.spanOfCoyote(REQUEST.of(response)), arguments[0]));
        for (String jetty : ServletHooks.JETTY_WITH_HTTP_CHANNEL) {
            declareJetty(jetty, Member.getter("_channel"));
        }
        for (String jetty : ServletHooks.JETTY_WITH_SERVLET_CHANNEL) {
            declareJetty(jetty, Member.getter("_servletChannel"));
        }
    }

    static void begin(Span span, Object request) throws Throwable {
        if (span.payloads() != null) {
            Object query = QUERY.of(request);
            String operation = METHOD.of(request) + " " + PATH.of(request) + (query == null ? "" : "?" + query);
            span.payloads().serve("http", operation).request().type(TYPE.of(request));
        }
    }

    static void end(Span span, Object response) throws Throwable {
        if (Span.served(span) != null) {
            Span.served(span).response().type(TYPE.of(response));
        }
    }

    private static void declareJetty(String jetty, Member channel) {
        Hooks.tap(jetty + "HttpInput", "read/3", (input, arguments) -> {
            Exchange served = Span.served(Scope.span());
            return served == null ? null : (count, failure) -> {
                served.request().add((byte[]) arguments[0], (int) arguments[1], failure == null ? (int) count : 0);
                return count;
            };
        });
        Hooks.tap(jetty + "HttpOutput", "channelWrite/3",
                (output, arguments) -> write(ServletHooks.spanOf(channel.of(output)), arguments[0]));
    }

    private static Exit write(Span span, Object chunk) throws Throwable {
        if (Span.served(span) != null && chunk != null) {
            Span.served(span).response().add((ByteBuffer) (chunk instanceof ByteBuffer ? chunk : BUFFER.of(chunk)));
        }
        return null;
    }
}
