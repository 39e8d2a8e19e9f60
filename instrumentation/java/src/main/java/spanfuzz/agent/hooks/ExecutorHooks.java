package spanfuzz.agent.hooks;

import java.util.concurrent.ForkJoinPool;

/** Follows tasks through thread pools, schedulers, timers and fork-join pools. */
final class ExecutorHooks {
    private static final String CONCURRENT = "java/util/concurrent/";
    private static final Hook.Before SUBMIT = (executor, arguments) -> Tasks.submit(arguments[0]);
    private static final Hook.Before WITHDRAW = (executor, arguments) -> Tasks.withdraw(arguments[0]);
    private static final Hook.Before CANCEL = (task, arguments) -> Tasks.withdraw(task);

    private ExecutorHooks() {
    }

    static void declare() {
        declareThreadPools();
        declareForkJoin();
        // The worker pool of Quarkus, Undertow and WildFly.
        Hooks.before("jboss/threads/EnhancedQueueExecutor", "execute/1",
                (executor, arguments) -> arguments[0] = Tasks.wrapAndWait(arguments[0])).replacing(0);
        Hooks.before("java/util/Timer", "sched", SUBMIT);
        Hooks.runsTasks("java/util/TimerThread", "mainLoop");
        Hooks.before("java/util/TimerTask", "cancel", CANCEL);
    }

    private static void declareThreadPools() {
        String pool = CONCURRENT + "ThreadPoolExecutor";
        // OpenTelemetry swaps the task for a wrapper on entry, so this waits to see the task that is queued.
        Hooks.before(pool, "execute", SUBMIT).atCallOf("workerCountOf");
        Hooks.runsTasks(pool, "runWorker");
        Hooks.before(pool, "reject", WITHDRAW);
        Hooks.before(pool, "remove", WITHDRAW);
        Hooks.before(CONCURRENT + "ScheduledThreadPoolExecutor", "delayedExecute", SUBMIT);
        Hooks.before(CONCURRENT + "ScheduledThreadPoolExecutor", "reExecutePeriodic", SUBMIT);
        // A time-out that is set and cancelled on every request must not keep every span waiting.
        Hooks.before(CONCURRENT + "FutureTask", "cancel", CANCEL);
    }

    private static void declareForkJoin() {
        String pool = CONCURRENT + "ForkJoinPool";
        String task = CONCURRENT + "ForkJoinTask";
        Hooks.before(task, "fork", (self, arguments) -> Tasks.submit(self));
        // The ways in differ between JDK versions, but none calls another, and each takes the task last.
        for (String submit : new String[] {"externalSubmit", "poolSubmit", "scheduleDelayedTask"}) {
            Hooks.before(pool, submit, ExecutorHooks::submitToForkJoin);
        }
        Hooks.around(task, "doExec", (self, arguments) -> Tasks.enter(self));
        Hooks.before(task, "trySetCancelled", CANCEL);
        // A thread that waits for a task runs others meanwhile, which may be anybody's.
        Hook outsideSpan = (self, arguments) -> Exit.within(null);
        Hooks.around(pool, "help*", outsideSpan);
        Hooks.around(pool, "externalHelp*", outsideSpan);
        Hooks.around(pool + "$WorkQueue", "help*", outsideSpan).optional();
    }

    /** To wake a virtual thread is not to start a task: that thread has its own span. */
    private static void submitToForkJoin(Object pool, Object[] arguments) {
        if (!((ForkJoinPool) pool).getFactory().getClass().getName().startsWith("java.lang.VirtualThread")) {
            Tasks.submit(arguments[arguments.length - 1]);
        }
    }
}
