package spanfuzz.agent.span;

import java.util.Arrays;
import java.util.ConcurrentModificationException;
import java.util.HashSet;
import java.util.Set;
import java.util.regex.Pattern;
import spanfuzz.agent.jdk.Jdk;

/** Tells the errors that the JVM or the JDK raises from those of the same classes that validation code throws. */
final class RuntimeErrors {
    private static final Set<Class<?>> NEVER_DELIBERATE = new HashSet<>(
            Arrays.asList(StackOverflowError.class, NegativeArraySizeException.class, ArrayStoreException.class));
    private static final Set<Class<?>> SOMETIMES_DELIBERATE = new HashSet<>(Arrays.asList(
            NullPointerException.class, IndexOutOfBoundsException.class, ArrayIndexOutOfBoundsException.class,
            StringIndexOutOfBoundsException.class, ClassCastException.class, ArithmeticException.class,
            ConcurrentModificationException.class));
    /** How the JVM's message starts when an instruction fails. */
    private static final Pattern FROM_JVM = Pattern.compile("Cannot (invoke \"|(read|assign) field \"|read the array length"
            + "|(load from|store to) \\S+ array|throw exception|enter synchronized block)"
            + "|Index -?\\d+ out of bounds for length |(class )?\\S+ cannot be cast to |/ by zero$");
    /** Before this version, the JVM gives a null dereference no message, and Java 8 gives a bad index only the number. */
    private static final int FIRST_WITH_MESSAGES = 15;

    private RuntimeErrors() {
    }

    /** The innermost runtime error among the exception and its causes, or null. */
    static Throwable find(Throwable exception) {
        Throwable found = null;
        for (Throwable cause : Stacks.chain(exception)) {
            if (NEVER_DELIBERATE.contains(cause.getClass())
                    || SOMETIMES_DELIBERATE.contains(cause.getClass()) && !isDeliberate(cause)) {
                found = cause;
            }
        }
        return found;
    }

    private static boolean isFromJvm(Throwable exception) {
        String message = exception.getMessage();
        if (message == null) {
            return exception instanceof NullPointerException && Jdk.VERSION < FIRST_WITH_MESSAGES;
        }
        return FROM_JVM.matcher(message).lookingAt()
                || exception instanceof ArrayIndexOutOfBoundsException && Jdk.VERSION == 8 && message.matches("-?\\d+");
    }

    private static boolean isDeliberate(Throwable exception) {
        StackTraceElement[] frames = exception.getStackTrace();
        // Compiled code throws one shared exception, which has no stack, where an instruction has often failed.
        if (frames.length == 0) {
            return false;
        }
        if (!Jdk.owns(frames[0])) {
            return !isFromJvm(exception);
        }
        int entry = 0;
        while (entry + 1 < frames.length && Jdk.owns(frames[entry + 1])) {
            entry++;
        }
        // Code calls `requireNonNull` or `toIntExact` to have it throw.
        return frames[entry].getClassName().equals("java.util.Objects") || frames[entry].getMethodName().endsWith("Exact");
    }
}
