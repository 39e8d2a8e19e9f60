package spanfuzz.agent.span;

import java.util.ConcurrentModificationException;
import java.util.Set;
import java.util.regex.Pattern;

/** Tells the errors that the JVM or the JDK raises from those of the same classes that validation code throws. */
final class RuntimeErrors {
    private static final Set<Class<?>> NEVER_DELIBERATE =
            Set.of(StackOverflowError.class, NegativeArraySizeException.class, ArrayStoreException.class);
    private static final Set<Class<?>> SOMETIMES_DELIBERATE = Set.of(
            NullPointerException.class, IndexOutOfBoundsException.class, ArrayIndexOutOfBoundsException.class,
            StringIndexOutOfBoundsException.class, ClassCastException.class, ArithmeticException.class,
            ConcurrentModificationException.class);
    /** How the JVM's message starts when an instruction fails. */
    private static final Pattern FROM_JVM = Pattern.compile("Cannot (invoke \"|(read|assign) field \"|read the array length"
            + "|(load from|store to) \\S+ array|throw exception|enter synchronized block)"
            + "|Index -?\\d+ out of bounds for length |class \\S+ cannot be cast to class |/ by zero$");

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

    private static boolean isDeliberate(Throwable exception) {
        StackTraceElement[] frames = exception.getStackTrace();
        // Compiled code throws one shared exception, which has no stack, where an instruction has often failed.
        if (frames.length == 0) {
            return false;
        }
        if (!isInJdk(frames[0])) {
            return !FROM_JVM.matcher(String.valueOf(exception.getMessage())).lookingAt();
        }
        int entry = 0;
        while (entry + 1 < frames.length && isInJdk(frames[entry + 1])) {
            entry++;
        }
        // Code calls `requireNonNull` or `toIntExact` to have it throw.
        return frames[entry].getClassName().equals("java.util.Objects") || frames[entry].getMethodName().endsWith("Exact");
    }

    private static boolean isInJdk(StackTraceElement frame) {
        String module = frame.getModuleName();
        return module != null && (module.startsWith("java.") || module.startsWith("jdk."));
    }
}
