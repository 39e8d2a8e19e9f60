package spanfuzz.agent.hooks;

import spanfuzz.agent.span.Health;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** The second half of a {@link Hook}, which runs however the hooked method ends. */
@FunctionalInterface
public interface Exit {
    /** Gets the method's result or else what it threw, and returns the result that its caller sees. */
    Object leave(Object result, Throwable failure) throws Throwable;

    /** Runs the hooked method in the span, or outside any if it is null. */
    static Exit within(Span span) {
        return span == Scope.cause() ? null : within(span, () -> { });
    }

    /** Runs the hooked method for a request that has no tag. */
    static Exit untagged() {
        return within(Health.isWatching() ? Span.UNTAGGED : null);
    }

    /** Runs the hooked method as a handler of the span, which ends with it. What it throws is a panic. */
    static Exit handling(Span span) {
        Scope scope = Scope.enter(span);
        return (result, failure) -> {
            try {
                if (failure != null) {
                    span.answer(500);
                    span.panic(failure, Panics.When.ALWAYS);
                }
            } finally {
                scope.leave();
                span.endHandler();
            }
            return result;
        };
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
