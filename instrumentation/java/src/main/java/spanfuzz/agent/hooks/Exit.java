package spanfuzz.agent.hooks;

import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** The second half of a {@link Hook}, which runs however the hooked method ends. */
@FunctionalInterface
public interface Exit {
    /** Gets the method's result or else what it threw, and returns the result that its caller sees. */
    Object leave(Object result, Throwable failure) throws Throwable;

    /** Runs the hooked method in the span, or outside any if it is null. */
    static Exit within(Span span) {
        return span == Scope.span() ? null : within(span, () -> { });
    }

    static Exit within(Span span, Runnable afterwards) {
        Scope scope = Scope.enter(span);
        return (result, failure) -> {
            scope.leave();
            afterwards.run();
            return result;
        };
    }
}
