package spanfuzz.agent.hooks;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import spanfuzz.agent.span.Call;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** Tags the calls of Apache HttpClient 4 and 5, in the link of its chain that connects and sends one attempt. */
final class ApacheClientHooks {
    private static final Member HEADERS = Member.method("getHeaders", String.class);
    private static final Member VALUE = Member.method("getValue");
    private static final Member REMOVE = Member.method("removeHeaders", String.class);
    private static final Member METHOD = Member.method("getMethod");
    private static final Member HOST = Member.method("getHostName");
    private static final Member PORT = Member.method("getPort");

    private static final Member TARGET_4 = Member.method("getTargetHost");
    private static final Member REQUEST_LINE_4 = Member.method("getRequestLine");
    private static final Member URI_4 = Member.method("getUri");
    private static final Member ADD_4 = Member.method("addHeader", String.class, String.class);
    private static final Member STATUS_LINE_4 = Member.method("getStatusLine");
    private static final Member STATUS_4 = Member.method("getStatusCode");

    private static final Member AUTHORITY_5 = Member.method("getAuthority");
    private static final Member PATH_5 = Member.method("getPath");
    private static final Member ADD_5 = Member.method("addHeader", String.class, Object.class);
    private static final Member STATUS_5 = Member.method("getCode");

    @FunctionalInterface
    private interface Status {
        Object of(Object response) throws Throwable;
    }

    private ApacheClientHooks() {
    }

    static void declare() {
        Hooks.around("http/impl/execchain/MainClientExec", "execute", ApacheClientHooks::execute4);
        Hooks.around("http/impl/execchain/MinimalClientExec", "execute", ApacheClientHooks::execute4);
        Hooks.around("client5/http/impl/classic/ConnectExec", "execute",
                (self, arguments) -> endOnExit(begin5(arguments[0]), STATUS_5::of));
        Hooks.around("client5/http/impl/async/AsyncConnectExec", "execute/5", ApacheClientHooks::executeAsync5)
                .replacing(4);
    }

    private static Exit execute4(Object self, Object[] arguments) throws Throwable {
        if (Scope.span() == null) {
            return null;
        }
        Object request = arguments[1];
        Call call = begin(request, TARGET_4.of(arguments[0]), URI_4.of(REQUEST_LINE_4.of(request)), ADD_4);
        return endOnExit(call, response -> STATUS_4.of(STATUS_LINE_4.of(response)));
    }

    private static Call begin5(Object request) throws Throwable {
        return Scope.span() == null ? null : begin(request, AUTHORITY_5.of(request), PATH_5.of(request), ADD_5);
    }

    /** The outcome goes to a callback on an I/O thread. Redirects start from there, so it runs in the span. */
    private static Exit executeAsync5(Object self, Object[] arguments) throws Throwable {
        Span span = Scope.span();
        Call call = begin5(arguments[0]);
        if (call == null) {
            return null;
        }
        Exit end = endOnExit(call, STATUS_5::of);
        Object callback = arguments[4];
        Class<?> type = Class.forName(self.getClass().getName().replaceFirst("impl\\.async\\.\\w+$",
                "async.AsyncExecCallback"), false, self.getClass().getClassLoader());
        arguments[4] = Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, given) -> {
            if (method.getName().equals("handleResponse")) {
                Hooks.returned(given[0], end);
            } else if (method.getName().equals("failed")) {
                Hooks.threw((Throwable) given[0], end);
            }
            Scope scope = Scope.enter(span);
            try {
                return method.invoke(callback, given);
            } catch (InvocationTargetException thrown) {
                throw thrown.getCause();
            } finally {
                scope.leave();
            }
        });
        return (result, failure) -> failure == null ? result : end.leave(result, failure);
    }

    private static Call begin(Object request, Object target, Object path, Member add) throws Throwable {
        String host = (String) HOST.of(target);
        Call call = Call.begin(Scope.span(), (String) METHOD.of(request), host, (int) PORT.of(target), (String) path);
        if (call != null) {
            add.of(request, Tag.BAGGAGE, call.tag().baggage(remove(request, Tag.BAGGAGE)));
            if (((Object[]) HEADERS.of(request, Tag.TRACEPARENT)).length == 0) {
                add.of(request, Tag.TRACEPARENT, call.tag().traceparent());
            }
        }
        return call;
    }

    private static Exit endOnExit(Call call, Status status) {
        return call == null ? null : (response, failure) -> {
            if (failure == null) {
                call.answered((int) status.of(response), remove(response, Tag.ACK).stream().findFirst().orElse(null));
            } else {
                call.failed(failure);
            }
            return response;
        };
    }

    /** Removes a message's headers of one name, and returns their values. */
    private static List<String> remove(Object message, String name) throws Throwable {
        List<String> values = new ArrayList<>();
        for (Object header : (Object[]) HEADERS.of(message, name)) {
            values.add(String.valueOf(VALUE.of(header)));
        }
        REMOVE.of(message, name);
        return values;
    }
}
