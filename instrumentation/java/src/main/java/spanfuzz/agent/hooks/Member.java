package spanfuzz.agent.hooks;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import spanfuzz.agent.jdk.Modules;

/**
 * A method or field of a library, found by name in whichever class an object has.
 *
 * <p>The agent cannot link against libraries: they live in other class loaders, in several versions, and often
 * under other package names.
 */
final class Member extends ClassValue<MethodHandle> {
    private final Finder finder;

    @FunctionalInterface
    private interface Finder {
        MethodHandle find(Class<?> type) throws ReflectiveOperationException;
    }

    private Member(Finder finder) {
        this.finder = finder;
    }

    /** A public method. */
    static Member method(String name, Class<?>... parameters) {
        return new Member(type -> {
            Method method = type.getMethod(name, parameters);
            return MethodHandles.lookup().unreflect(Modules.open(method, method.getDeclaringClass()));
        });
    }

    static Member getter(String field) {
        return new Member(type -> MethodHandles.lookup().unreflectGetter(field(type, field)));
    }

    static Member setter(String field) {
        return new Member(type -> MethodHandles.lookup().unreflectSetter(field(type, field)));
    }

    Object of(Object target) throws Throwable {
        return get(target.getClass()).invokeExact(target);
    }

    Object of(Object target, Object argument) throws Throwable {
        return get(target.getClass()).invokeExact(target, argument);
    }

    Object of(Object target, Object first, Object second) throws Throwable {
        return get(target.getClass()).invokeExact(target, first, second);
    }

    @Override
    protected MethodHandle computeValue(Class<?> type) {
        try {
            MethodHandle handle = finder.find(type);
            return handle.asType(MethodType.genericMethodType(handle.type().parameterCount()));
        } catch (ReflectiveOperationException missing) {
            Gaps.noteMisfit(type.getName(), missing.toString());
            throw new IllegalStateException(type + " is of an unknown version", missing);
        }
    }

    private static Field field(Class<?> type, String name) throws ReflectiveOperationException {
        try {
            return Modules.open(type.getDeclaredField(name), type);
        } catch (NoSuchFieldException missing) {
            if (type.getSuperclass() == null) {
                throw missing;
            }
            return field(type.getSuperclass(), name);
        }
    }
}
