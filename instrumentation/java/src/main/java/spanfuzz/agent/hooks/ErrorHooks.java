package spanfuzz.agent.hooks;

import java.util.Arrays;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** Sees where a 5xx status is set, and the exceptions that frameworks turn into responses. */
final class ErrorHooks {
    private static final Member STATUS_CODE = Member.method("getStatusCode");
    private static final Member VALUE = Member.method("value");
    private static final Member STATUS = Member.method("status");
    private static final Member CODE = Member.method("code");

    @FunctionalInterface
    private interface StatusOf {
        Object read() throws Throwable;
    }

    private ErrorHooks() {
    }

    static void declare() {
        declareServers();
        declareResponseValues();
        Hooks.before("web/servlet/DispatcherServlet", "processHandlerException", (self, arguments) -> map(arguments[3]));
        Hooks.before("jersey/server/ServerRuntime$Responder", "mapException", (self, arguments) -> {
            Throwable exception = (Throwable) arguments[0];
            map(exception.getClass().getSimpleName().equals("MappableException") ? exception.getCause() : exception);
        });
        Hooks.before("resteasy/core/ExceptionHandler", "handleException/2", (self, arguments) -> map(arguments[1]));
        Hooks.before("cxf/jaxrs/utils/ExceptionUtils", "convertFaultToResponse", (self, arguments) -> map(arguments[0]));
        Hook.Before first = (self, arguments) -> map(arguments[0]);
        Hook.Before second = (self, arguments) -> map(arguments[1]);
        Hooks.before("resteasy/reactive/server/core/RuntimeExceptionMapper", "mapException", first);
        Hooks.before("web/reactive/result/method/annotation/RequestMappingHandlerAdapter", "handleException",
                (self, arguments) -> map(arguments[0] instanceof Throwable ? arguments[0] : arguments[1]));
        Hooks.before("web/server/adapter/HttpWebHandlerAdapter", "handleUnresolvedError",
                (self, arguments) -> map(arguments[arguments.length - 1]));
        Hooks.before("vertx/ext/web/impl/RoutingContextImpl", "fail/2", second);
        Hooks.before("ktor/server/engine/DefaultEnginePipelineKt", "handleFailure", second);
    }

    private static void declareServers() {
        Hooks.setsStatus("coyote/Response", "setStatus");
        for (String method : Arrays.asList("setStatus*", "sendError")) {
            ServletHooks.JETTY_WITH_HTTP_CHANNEL.forEach(jetty -> Hooks.setsStatus(jetty + "Response", method));
            ServletHooks.JETTY_WITH_SERVLET_CHANNEL.forEach(jetty -> Hooks.setsStatus(jetty + "ServletApiResponse", method));
        }
        Hooks.setsStatus("undertow/server/HttpServerExchange", "setStatusCode");
        for (String response : Arrays.asList("Http1xServerResponse", "http1/Http1ServerResponse")) {
            Hooks.setsStatus("vertx/core/http/impl/" + response, "setStatusCode");
        }
        Hooks.setsStatus("sun/net/httpserver/ExchangeImpl", "sendResponseHeaders");
    }

    /** A handler that returns its response has left the stack by the time that the server sees the status. */
    private static void declareResponseValues() {
        Hooks.after("springframework/http/ResponseEntity", "<init>",
                (entity, arguments) -> built(() -> VALUE.of(STATUS_CODE.of(entity))));
        Hooks.setsStatus("ws/rs/core/Response", "status");
        for (String type : Arrays.asList("ws/rs/core/Response", "ws/rs/core/Response$ResponseBuilder")) {
            Hooks.before(type, "status/1",
                    (self, arguments) -> built(() -> arguments[0] == null ? 0 : STATUS_CODE.of(arguments[0])));
        }
        for (String method : Arrays.asList("<init>", "setStatus")) {
            Hooks.after("netty/handler/codec/http/DefaultHttpResponse", method,
                    (response, arguments) -> built(() -> CODE.of(STATUS.of(response))));
        }
    }

    /** Clients build the same values for the responses that they receive. */
    private static void built(StatusOf status) throws Throwable {
        Span span = Scope.span();
        int code = span == null ? 0 : (int) status.read();
        if (code >= 500) {
            span.noteErrorStatus(code, true);
        }
    }

    private static void map(Object exception) {
        suspect(exception, Panics.When.IF_SERVER_ERROR);
    }

    /** A client that hangs up is no fault of the service. */
    static void suspect(Object exception, Panics.When when) {
        Span span = Scope.span();
        if (span != null && exception instanceof Throwable
                && !Arrays.asList("ClientAbortException", "EofException").contains(exception.getClass().getSimpleName())) {
            span.panic((Throwable) exception, when);
        }
    }
}
