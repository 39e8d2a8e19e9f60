package spanfuzz.agent.hooks;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import spanfuzz.agent.jdk.Jdk;
import spanfuzz.agent.payloads.Body;
import spanfuzz.agent.payloads.Exchange;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Call;

/** Copies the bodies of {@code HttpClient}'s calls, by standing between each publisher and its subscriber. */
final class JdkClientBodies {
    private static final Member PUBLISHER = Member.getter("requestPublisher");
    private static final Member SET_PUBLISHER = Member.setter("requestPublisher");
    private static final Member HEADERS = Member.method("headers");
    private static final Member FIRST_VALUE = Member.method("firstValue", String.class);

    /** By the client's own object for one attempt. */
    private static final Attachments<Exchange> EXCHANGES = new Attachments<>(Exchange::end);

    /** Sees each call of an interface, and may change its arguments and its result. */
    @FunctionalInterface
    private interface Watcher {
        Exit see(String method, Object[] arguments) throws Throwable;
    }

    private JdkClientBodies() {
    }

    static void declare() {
        Hooks.tap("jdk/internal/net/http/Exchange", "readBodyAsync", JdkClientBodies::read).replacing(0);
    }

    static void begin(Call call, Object attempt, Object request, URI uri) throws Throwable {
        Exchange exchange = call.copy(uri.getRawQuery());
        if (exchange == null) {
            return;
        }
        EXCHANGES.put(attempt, exchange);
        exchange.request().type(contentType(request));
        Object publisher = PUBLISHER.of(request);
        if (publisher != null) {
            SET_PUBLISHER.of(request, watch(publisher, http("HttpRequest$BodyPublisher"), (method, arguments) -> {
                if (method.equals("subscribe")) {
                    exchange.request().clear();
                    Class<?> subscriberType = Class.forName("java.util.concurrent.Flow$Subscriber");
                    arguments[0] = copying(arguments[0], subscriberType, exchange.request(), () -> { });
                }
                return null;
            }));
        }
    }

    private static Exit read(Object attempt, Object[] arguments) throws Throwable {
        Exchange exchange = EXCHANGES.remove(attempt);
        if (exchange != null) {
            Class<?> subscriberType = http("HttpResponse$BodySubscriber");
            arguments[0] = watch(arguments[0], http("HttpResponse$BodyHandler"), (method, given) -> {
                exchange.response().type(contentType(given[0]));
                return (subscriber, failure) -> copying(subscriber, subscriberType, exchange.response(), exchange::end);
            });
        }
        return null;
    }

    /** A request comes one buffer at a time, and a response in lists of them. */
    private static Object copying(Object subscriber, Class<?> type, Body body, Runnable end) {
        return watch(subscriber, type, (method, arguments) -> {
            if (method.equals("onNext")) {
                List<?> buffers = arguments[0] instanceof List ? (List<?>) arguments[0] : Arrays.asList(arguments[0]);
                for (Object buffer : buffers) {
                    body.add((ByteBuffer) buffer);
                }
            } else if (method.equals("onComplete") || method.equals("onError")) {
                end.run();
            }
            return null;
        });
    }

    private static Object watch(Object target, Class<?> type, Watcher watcher) {
        return Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, arguments) -> {
            Exit exit = null;
            try {
                exit = method.getDeclaringClass() == Object.class ? null : watcher.see(method.getName(), arguments);
            } catch (Throwable failure) {
                Hooks.ignore(failure);
            }
            try {
                return Hooks.returned(method.invoke(target, arguments), exit);
            } catch (InvocationTargetException thrown) {
                throw thrown.getCause();
            }
        });
    }

    private static Object contentType(Object message) throws Throwable {
        return ((Optional<?>) FIRST_VALUE.of(HEADERS.of(message), "Content-Type")).orElse(null);
    }

    private static Class<?> http(String name) throws ClassNotFoundException {
        return Class.forName("java.net.http." + name, false, Jdk.PLATFORM_LOADER);
    }
}
