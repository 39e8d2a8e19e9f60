package spanfuzz.agent.hooks;

import java.util.Arrays;
import java.util.List;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/**
 * Runs each stage of a {@code CompletableFuture} in the span that added it, whichever thread completes the stage
 * before it. A stage that has not run is a task of its span.
 */
final class FutureHooks {
    private static final String FUTURE = "java/util/concurrent/CompletableFuture$";
    private static final List<String> STAGES = Arrays.asList(
            "UniApply", "UniAccept", "UniRun", "UniWhenComplete", "UniHandle", "UniExceptionally",
            "UniComposeExceptionally", "UniRelay", "UniCompose", "BiApply", "BiAccept", "BiRun", "BiRelay",
            "OrApply", "OrAccept", "OrRun");
    /** The future that a stage completes, until it has done so. */
    private static final Member DEPENDENT = Member.getter("dep");
    private static final Attachments<Span> SPANS = new Attachments<>(Span::endTask);

    private FutureHooks() {
    }

    static void declare() {
        Hooks.after(FUTURE + "UniCompletion", "<init>", (stage, arguments) -> {
            Span span = Scope.cause();
            if (span != null && span.beginTask()) {
                SPANS.put(stage, span);
            }
        });
        for (String stage : STAGES) {
            Hooks.around(FUTURE + stage, "tryFire", FutureHooks::tryFire);
        }
    }

    /** A stage is tried until its inputs are ready, and an asynchronous one once more on its executor. */
    private static Exit tryFire(Object stage, Object[] arguments) {
        Span span = SPANS.get(stage);
        if (span == null) {
            return Exit.within(null);
        }
        Scope scope = Scope.enter(span);
        return (result, failure) -> {
            scope.leave();
            if (DEPENDENT.of(stage) == null && SPANS.remove(stage) != null) {
                span.endTask();
            }
            return result;
        };
    }
}
