package spanfuzz.agent.hooks;

import java.net.HttpURLConnection;
import java.net.URI;
import java.net.URL;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiPredicate;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Call;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/**
 * Tags the calls of {@code HttpURLConnection} and of {@code java.net.http.HttpClient}.
 *
 * <p>Like every client hook, these sit just above the wire. There they see each attempt and redirect, and come
 * after OpenTelemetry, which would write the incoming tag over ours.
 */
final class JdkClientHooks {
    private JdkClientHooks() {
    }

    static void declare() {
        Hooks.around("sun/net/www/protocol/http/HttpURLConnection", "plainConnect", UrlConnection::connect);
        Hooks.around("sun/net/www/http/HttpClient", "writeRequests/2", UrlConnection::write);
        Hooks.around("sun/net/www/http/HttpClient", "parseHTTP", UrlConnection::read);

        Hooks.around("jdk/internal/net/http/HttpClientImpl", "sendAsync/4", Client::send);
        Hooks.around("jdk/internal/net/http/MultiExchange", "responseAsync", Client::start);
        Hooks.around("jdk/internal/net/http/Exchange", "responseAsync", Client::attempt);
    }

    /** {@code HttpURLConnection}, which writes and reads in separate steps on the caller's thread. */
    private static final class UrlConnection {
        private static final int HTTP_CONTINUE = 100;
        private static final Member URL = Member.getter("url");
        private static final Member KEY = Member.method("getKey", int.class);
        private static final Member VALUE = Member.method("getValue", int.class);
        private static final Member FIND = Member.method("findValue", String.class);
        private static final Member FIND_ALL = Member.method("multiValueIterator", String.class);
        private static final Member SET = Member.method("set", String.class, String.class);
        private static final Member REMOVE = Member.method("remove", String.class);
        private static final Attachments<Call> CALLS = new Attachments<>(call -> call.failed("no response was read"));

        static Exit connect(Object self, Object[] arguments) {
            Span span = Scope.span();
            return span == null ? null : (result, failure) -> {
                HttpURLConnection connection = (HttpURLConnection) self;
                Call call = failure == null ? null : begin(span, connection.getRequestMethod(), connection.getURL());
                if (call != null) {
                    call.failed(failure);
                }
                return result;
            };
        }

        static Exit write(Object client, Object[] arguments) throws Throwable {
            Span span = Scope.span();
            Object headers = arguments[0];
            // The request line is kept as the name of the first header.
            String method = span == null ? null : ((String) KEY.of(headers, 0)).split(" ")[0];
            Call call = method == null || method.equals("CONNECT") ? null : begin(span, method, (URL) URL.of(client));
            if (call == null) {
                return null;
            }
            CALLS.put(client, call);
            List<Object> baggage = new ArrayList<>();
            ((Iterator<?>) FIND_ALL.of(headers, Tag.BAGGAGE)).forEachRemaining(baggage::add);
            REMOVE.of(headers, Tag.BAGGAGE);
            SET.of(headers, Tag.BAGGAGE, call.tag().baggage(baggage));
            if (FIND.of(headers, Tag.TRACEPARENT) == null) {
                SET.of(headers, Tag.TRACEPARENT, call.tag().traceparent());
            }
            return null;
        }

        static Exit read(Object client, Object[] arguments) {
            Object headers = arguments[0];
            return CALLS.get(client) == null ? null : (result, failure) -> {
                String line = failure == null ? String.valueOf(VALUE.of(headers, 0)) : "";
                boolean isHttp = line.matches("\\S+ +\\d{3}\\b.*");
                int status = isHttp ? Integer.parseInt(line.split(" +")[1].substring(0, 3)) : 0;
                Call call = status == HTTP_CONTINUE ? null : CALLS.remove(client);
                if (call != null && status == 0) {
                    call.failed(failure == null ? "the response is not HTTP" : failure.toString());
                } else if (call != null) {
                    call.answered(status, (String) FIND.of(headers, Tag.ACK));
                    REMOVE.of(headers, Tag.ACK);
                }
                return result;
            };
        }

        private static Call begin(Span span, String method, URL url) {
            return Call.begin(span, method, url.getHost(), url.getPort(), url.getPath());
        }
    }

    /** {@code HttpClient}, whose module the agent cannot link against. A request there is a series of exchanges. */
    private static final class Client {
        private static final Member MULTI = Member.getter("multi");
        private static final Member REQUEST = Member.getter("request");
        private static final Member METHOD = Member.method("method");
        private static final Member URI = Member.method("uri");
        private static final Member USER_HEADERS = Member.getter("userHeaders");
        private static final Member SET_USER_HEADERS = Member.setter("userHeaders");
        private static final Member STATUS = Member.getter("statusCode");
        private static final Member HEADERS = Member.getter("headers");
        private static final Member SET_HEADERS = Member.setter("headers");
        private static final Member MAP = Member.method("map");
        private static final ThreadLocal<Span> SENDER = new ThreadLocal<>();
        private static final Attachments<Span> SPANS = new Attachments<>(Span::endTask);

        /** The client chains many futures of its own, which are no tasks of the span. */
        static Exit send(Object client, Object[] arguments) {
            Span span = Scope.span();
            if (span == null) {
                return null;
            }
            SENDER.set(span);
            return Exit.within(null, SENDER::remove);
        }

        static Exit start(Object series, Object[] arguments) {
            Span span = SENDER.get();
            if (span == null || !span.beginTask()) {
                return null;
            }
            SPANS.put(series, span);
            return (result, failure) -> whenDone(result, failure, (response, error) -> {
                if (SPANS.remove(series) != null) {
                    span.endTask();
                }
                return null;
            });
        }

        static Exit attempt(Object exchange, Object[] arguments) throws Throwable {
            Span span = SPANS.get(MULTI.of(exchange));
            if (span == null) {
                return null;
            }
            Object request = REQUEST.of(exchange);
            URI uri = (URI) URI.of(request);
            Call call = Call.begin(span, (String) METHOD.of(request), uri.getHost(), uri.getPort(), uri.getRawPath());
            if (call == null) {
                return null;
            }
            Object own = USER_HEADERS.of(request);
            Map<String, List<?>> tagged = copy(own);
            String baggage = call.tag().baggage(tagged.getOrDefault(Tag.BAGGAGE, Collections.emptyList()));
            tagged.put(Tag.BAGGAGE, Arrays.asList(baggage));
            tagged.putIfAbsent(Tag.TRACEPARENT, Arrays.asList(call.tag().traceparent()));
            SET_USER_HEADERS.of(request, headersLike(own, tagged));
            JdkClientBodies.begin(call, exchange, request, uri);
            return (result, failure) -> whenDone(result, failure, (response, error) -> {
                end(call, response, error);
                return null;
            });
        }

        private static void end(Call call, Object response, Throwable error) throws Throwable {
            if (error != null) {
                call.failed(error);
                return;
            }
            Map<String, List<?>> headers = copy(HEADERS.of(response));
            List<?> ack = headers.remove(Tag.ACK);
            call.answered((int) STATUS.of(response), ack == null ? null : (String) ack.get(0));
            SET_HEADERS.of(response, headersLike(HEADERS.of(response), headers));
        }

        /** A future like the given one, which completes only after the action, so the caller cannot overtake it. */
        private static Object whenDone(Object future, Throwable failure, Exit action) {
            if (failure != null) {
                Hooks.threw(failure, action);
                return future;
            }
            return ((CompletableFuture<?>) future).whenComplete((value, error) -> {
                if (error == null) {
                    Hooks.returned(value, action);
                } else {
                    Hooks.threw(error, action);
                }
            });
        }

        private static Map<String, List<?>> copy(Object headers) throws Throwable {
            Map<String, List<?>> copy = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
            ((Map<?, ?>) MAP.of(headers)).forEach((name, values) -> copy.put((String) name, (List<?>) values));
            return copy;
        }

        private static Object headersLike(Object model, Map<String, List<?>> map) throws ReflectiveOperationException {
            BiPredicate<String, String> all = (name, value) -> true;
            return model.getClass().getMethod("of", Map.class, BiPredicate.class).invoke(null, map, all);
        }
    }
}
