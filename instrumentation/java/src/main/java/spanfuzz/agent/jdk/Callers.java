package spanfuzz.agent.jdk;

import java.util.Arrays;
import java.util.function.Function;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** The classes on the calling thread's stack. They include those of lambdas, which show who wrote a method reference. */
public final class Callers {
    private Callers() {
    }

    /** The name of the innermost class that passes the test, or "". */
    public static String find(Predicate<String> test) throws ReflectiveOperationException {
        if (Jdk.VERSION == 8) {
            return first(new ClassContext().classes().map(Class::getName), test);
        }
        Class<?> walker = Class.forName("java.lang.StackWalker");
        Class<?> option = Class.forName("java.lang.StackWalker$Option");
        Class<?> frame = Class.forName("java.lang.StackWalker$StackFrame");
        Object instance = walker.getMethod("getInstance", option)
                .invoke(null, option.getField("SHOW_HIDDEN_FRAMES").get(null));
        Function<Stream<?>, String> search =
                frames -> first(frames.map(each -> (String) Jdk.call(frame, "getClassName", each)), test);
        return (String) walker.getMethod("walk", Function.class).invoke(instance, search);
    }

    private static String first(Stream<String> names, Predicate<String> test) {
        return names.filter(test).findFirst().orElse("");
    }

    /** Java 8's only way to those classes. It is never installed. */
    private static final class ClassContext extends SecurityManager {
        Stream<Class<?>> classes() {
            Class<?>[] classes = getClassContext();
            return Arrays.stream(classes);
        }
    }
}
