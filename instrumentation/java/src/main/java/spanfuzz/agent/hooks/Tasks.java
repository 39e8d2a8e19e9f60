package spanfuzz.agent.hooks;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.regex.Pattern;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/**
 * Carries a span from the thread that submits a task to the thread that runs it.
 *
 * <p>The span is attached to the task, which is not wrapped, because executors compare, cast and remove their tasks.
 */
public final class Tasks {
    /** One object can wait to run several times, for different spans. */
    private static final Attachments<Queue<Span>> WAITING = new Attachments<>(spans -> spans.forEach(Span::endTask));

    /** The loops by which servers and clients serve all their connections, whichever request wakes them. */
    private static final Pattern PLUMBING = Pattern.compile("^(jdk\\.internal|sun)\\.|\\b(eclipse\\.jetty|okhttp3"
            + "|okio|apache\\.(tomcat|coyote|hc\\.core5\\.reactor|http\\.impl\\.nio)|zaxxer\\.hikari|xnio"
            + "|vertx\\.core\\.impl\\.TaskQueue|eclipse\\.paho|"
            + "grpc\\.(internal|netty|okhttp)|netty\\.util\\.internal\\.ThreadExecutorMap)[.$]");
    private static final ClassValue<Boolean> IS_PLUMBING = new ClassValue<Boolean>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
            return PLUMBING.matcher(type.getName()).find();
        }
    };

    private Tasks() {
    }

    /** Notes that the calling thread hands a task to an executor. */
    static void submit(Object task) {
        Span span = Scope.cause();
        if (span != null && task != null && !IS_PLUMBING.get(task.getClass())) {
            attach(task, span);
        }
    }

    static void attach(Object task, Span span) {
        if (span != null && span.beginTask()) {
            WAITING.update(task, waiting -> {
                Queue<Span> spans = waiting == null ? new ArrayDeque<>(1) : waiting;
                spans.add(span);
                return spans;
            });
        }
    }

    /** Notes that a task will not run after all. */
    static void withdraw(Object task) {
        Span span = take(task);
        if (span != null) {
            span.endTask();
        }
    }

    /** Enters the span that the task was submitted in, if any. */
    static Exit enter(Object task) {
        Span span = take(task);
        return span == null ? null : enter(span);
    }

    /** Like {@link #enter}, but any other task runs outside the caller's span, and keeps to itself what it takes on. */
    static Exit enterOrLeaveSpan(Object task) {
        Span span = take(task);
        if (span != null) {
            return enter(span);
        }
        Scope scope = Scope.enterTask(null);
        return (result, failure) -> {
            scope.leave();
            return result;
        };
    }

    private static Exit enter(Span span) {
        Scope scope = Scope.enterTask(span);
        return (result, failure) -> {
            try {
                if (failure != null) {
                    span.panic(failure, Panics.When.ALWAYS);
                }
            } finally {
                scope.leave();
                span.endTask();
            }
            return result;
        };
    }

    /** Stands for {@code task.run()} in a pool's worker. */
    public static void run(Runnable task) {
        run(task, enterOrLeaveSpan(task));
    }

    private static void run(Runnable task, Exit exit) {
        try {
            task.run();
        } catch (Throwable failure) {
            Hooks.threw(failure, exit);
            throw failure;
        }
        Hooks.returned(null, exit);
    }

    /** Wraps a task for a library that hides it in one of its own. The span does not wait for it to start. */
    static Object wrap(Object task) {
        Span span = Scope.cause();
        if (span == null || !(task instanceof Runnable)) {
            return task;
        }
        return (Runnable) () -> run((Runnable) task, span.beginTask() ? enter(span) : null);
    }

    /** Like {@link #wrap}, for a task that will certainly start, and soon. */
    static Object wrapAndWait(Object task) {
        Span span = Scope.cause();
        if (span == null || task == null || IS_PLUMBING.get(task.getClass()) || !span.beginTask()) {
            return task;
        }
        return (Runnable) () -> run((Runnable) task, enter(span));
    }

    private static Span take(Object task) {
        // The scheduler of virtual threads comes through here, and must meet no lock.
        if (WAITING.get(task) == null) {
            return null;
        }
        Span[] first = new Span[1];
        WAITING.update(task, spans -> {
            first[0] = spans == null ? null : spans.poll();
            return spans == null || spans.isEmpty() ? null : spans;
        });
        return first[0];
    }
}
