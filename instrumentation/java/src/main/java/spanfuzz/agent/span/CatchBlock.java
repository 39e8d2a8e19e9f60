package spanfuzz.agent.span;

import java.util.List;

/** A {@code catch} block of the application that a span has entered. */
public final class CatchBlock {
    public final Throwable exception;
    /** The class's name, a dot, and the method's name. */
    public final String method;
    public final int firstLine;
    public final int lastLine;

    public CatchBlock(Throwable exception, String method, int firstLine, int lastLine) {
        this.exception = exception;
        this.method = method;
        this.firstLine = firstLine;
        this.lastLine = lastLine;
    }

    /** The probe. A block that catches everything was not written for a runtime error, and only hides it. */
    public static void enter(Object caught, String method, int firstLine, int lastLine, boolean catchesAll) {
        try {
            Span span = Scope.span();
            if (span != null && caught instanceof Throwable) {
                Throwable exception = (Throwable) caught;
                span.enterCatch(new CatchBlock(exception, method, firstLine, lastLine));
                if (catchesAll) {
                    span.handle(exception);
                }
            }
        } catch (Throwable failure) {
            // The stack may have overflowed, or the exception's own methods may throw. The block must still run.
        }
    }

    boolean isRunningIn(List<StackTraceElement> frames) {
        return frames.stream().anyMatch(frame -> frame.getLineNumber() >= firstLine && frame.getLineNumber() <= lastLine
                && method.equals(frame.getClassName() + "." + frame.getMethodName()));
    }
}
