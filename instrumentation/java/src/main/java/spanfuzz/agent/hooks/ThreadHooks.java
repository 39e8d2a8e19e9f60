package spanfuzz.agent.hooks;

import java.util.regex.Pattern;
import spanfuzz.agent.edges.Edges;
import spanfuzz.agent.jdk.Callers;
import spanfuzz.agent.span.Panics;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/**
 * Follows the plain and virtual threads that a span starts.
 *
 * <p>Pools also start threads during a request, and those go on to serve everyone. So a thread is followed only if
 * the application starts it, or an executor that is known to use each thread once.
 */
final class ThreadHooks {
    private static final String THREAD = "java/lang/Thread";
    /** The code between a wish for a thread and its start. */
    private static final Pattern GO_BETWEEN = Pattern.compile("spanfuzz\\.agent\\.|java\\.lang\\.|jdk\\.internal\\.vm\\."
            + "|jdk\\.internal\\.(misc\\.ThreadFlock|reflect\\.)|kotlin\\.concurrent\\.");
    private static final Pattern ONE_TASK_EACH = Pattern.compile("java\\..*(ThreadPerTaskExecutor|StructuredTaskScope)"
            + "|.*springframework\\.core\\.task\\.(SimpleAsyncTaskExecutor|VirtualThread)");

    private ThreadHooks() {
    }

    static void declare() {
        Hooks.before(THREAD, "start", ThreadHooks::start);
        Hooks.before("java/lang/VirtualThread", "start/1", ThreadHooks::start);
        Hooks.before(THREAD, "dispatchUncaughtException", (thread, arguments) -> panic((Throwable) arguments[0]));
        Hooks.before(THREAD, "exit", (thread, arguments) -> Scope.endThread());
        Hooks.around(THREAD, "runWith", ThreadHooks::runVirtual);
    }

    private static void start(Object self, Object[] arguments) throws ReflectiveOperationException {
        Thread thread = (Thread) self;
        // The scheduler of virtual threads may start a carrier in the middle of a switch.
        if (thread.getClass().getName().startsWith("jdk.internal.")) {
            return;
        }
        Span span = Scope.cause();
        if (span != null && thread.getState() == Thread.State.NEW && isForOneTask()) {
            Scope.adopt(thread, span);
        }
    }

    private static boolean isForOneTask() throws ReflectiveOperationException {
        String starter = Callers.find(name -> !GO_BETWEEN.matcher(name).lookingAt());
        return Edges.covers(starter.replaceFirst("\\$\\$Lambda.*", "")) || ONE_TASK_EACH.matcher(starter).lookingAt();
    }

    /** A virtual thread has no {@code exit}: it ends with its task. */
    private static Exit runVirtual(Object thread, Object[] arguments) {
        if (thread != Thread.currentThread() || !thread.getClass().getName().equals("java.lang.VirtualThread")) {
            return null;
        }
        return (result, failure) -> {
            try {
                panic(failure);
            } finally {
                Scope.endThread();
            }
            return result;
        };
    }

    private static void panic(Throwable failure) {
        if (failure != null && Scope.span() != null) {
            Scope.span().panic(failure, Panics.When.ALWAYS);
        }
    }
}
