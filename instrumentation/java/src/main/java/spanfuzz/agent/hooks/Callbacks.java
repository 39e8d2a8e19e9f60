package spanfuzz.agent.hooks;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.util.Objects;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import spanfuzz.agent.edges.Total;
import spanfuzz.agent.link.Subscriber;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** Wraps a library's callback, so that it runs in the span in which it was registered. */
final class Callbacks {
    private Callbacks() {
    }

    /** Returns the callback as it is if it has none of these interfaces, or nobody is subscribed. */
    static Object bind(Object callback, ClassValue<Class<?>> interfaces) {
        Class<?> type = callback == null || !(Subscriber.any() || Total.ON) ? null : interfaces.get(callback.getClass());
        if (type == null) {
            return callback;
        }
        Span span = Scope.cause();
        return Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, arguments) -> {
            Scope scope = Scope.enter(span);
            try {
                return method.invoke(callback, arguments);
            } catch (InvocationTargetException failure) {
                throw failure.getCause();
            } finally {
                scope.leave();
            }
        });
    }

    /** Finds a class's public interface whose name matches, or null. */
    static ClassValue<Class<?>> interfacesLike(String regex) {
        Pattern pattern = Pattern.compile(regex);
        return new ClassValue<Class<?>>() {
            @Override
            protected Class<?> computeValue(Class<?> type) {
                if (type.isInterface() && pattern.matcher(type.getName()).find()) {
                    return type;
                }
                return Stream.concat(Stream.of(type.getInterfaces()), Stream.of(type.getSuperclass()))
                        .filter(Objects::nonNull).map(this::get).filter(Objects::nonNull).findFirst().orElse(null);
            }
        };
    }
}
