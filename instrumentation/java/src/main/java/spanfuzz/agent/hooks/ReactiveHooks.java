package spanfuzz.agent.hooks;

import java.util.Arrays;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/** Follows work through Reactor, Mutiny and Kotlin's coroutines, which go on in whichever thread brings their input. */
final class ReactiveHooks {
    /** The coroutines that have not completed. */
    private static final Attachments<Span> COROUTINES = new Attachments<>(Span::endTask);

    private ReactiveHooks() {
    }

    static void declare() {
        for (String signal : Arrays.asList("onSubscribe/1", "onNext/1", "onError/1", "onComplete/0")) {
            Hooks.carries("reactor/core/publisher/", signal);
        }
        for (String signal : Arrays.asList("onSubscribe/1", "onItem/1", "onFailure/1", "onCompletion/0")) {
            Hooks.carries("smallrye/mutiny/operators/", signal);
        }
        Hooks.carries("kotlin/coroutines/jvm/internal/BaseContinuationImpl", "resumeWith");
        String coroutine = "kotlinx/coroutines/AbstractCoroutine";
        Hooks.after(coroutine, "<init>", (self, arguments) -> {
            Span span = Scope.span();
            if (span != null && span.beginTask()) {
                COROUTINES.put(self, span);
            }
        });
        Hooks.after(coroutine, "onCompletionInternal", (self, arguments) -> {
            Span span = COROUTINES.remove(self);
            if (span != null) {
                span.endTask();
            }
        });
    }
}
