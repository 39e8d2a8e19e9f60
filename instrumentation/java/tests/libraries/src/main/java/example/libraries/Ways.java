package example.libraries;

import java.util.Timer;
import java.util.TimerTask;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinTask;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/** The ways in which a request hands work to another thread. Pools start their threads during a request. */
final class Ways {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);
    private static final ExecutorService PRIORITY =
            new ThreadPoolExecutor(1, 1, 0, TimeUnit.SECONDS, new PriorityBlockingQueue<>());
    private static final ScheduledExecutorService SCHEDULER = Executors.newScheduledThreadPool(1);
    private static final ForkJoinPool FORK_JOIN = new ForkJoinPool(2);
    private static final Timer TIMER = new Timer(true);
    private static volatile CompletableFuture<Void> gate = new CompletableFuture<>();

    /** A task that its pool casts, so a wrapper would break it. */
    private record Ranked(Runnable work) implements Runnable, Comparable<Ranked> {
        @Override
        public void run() {
            work.run();
        }

        @Override
        public int compareTo(Ranked other) {
            return 0;
        }
    }

    private Ways() {
    }

    /** Runs the work, and waits for it. */
    static void run(String way, Runnable work) {
        CompletableFuture<Void> done = new CompletableFuture<>();
        executor(way).execute(() -> {
            try {
                work.run();
            } finally {
                done.complete(null);
            }
        });
        done.join();
    }

    private static Executor executor(String way) {
        return switch (way) {
            case "execute" -> POOL;
            case "submit" -> POOL::submit;
            case "priority" -> task -> PRIORITY.execute(new Ranked(task));
            case "schedule" -> task -> SCHEDULER.schedule(task, 1, TimeUnit.MILLISECONDS);
            case "timer" -> task -> TIMER.schedule(timerTask(task), 1);
            case "forkjoin" -> task -> FORK_JOIN.execute(() -> ForkJoinTask.adapt(task).fork().join());
            case "stream" -> task -> IntStream.range(0, 8).parallel().filter(at -> at == 0).forEach(at -> task.run());
            case "future" -> task -> CompletableFuture.runAsync(Thread::yield).thenRunAsync(task, POOL);
            case "delayed" -> CompletableFuture.delayedExecutor(1, TimeUnit.MILLISECONDS);
            case "thread" -> task -> new Thread(task).start();
            case "queue", "workers", "handoff", "pooled" -> Workers.named(way);
            case "subclass" -> task -> subclass(task).start();
            default -> task -> virtual().execute(() -> {
                // The thread gives up its carrier, and goes on with any other.
                Thread.yield();
                task.run();
            });
        };
    }

    /** Leaves work for after the response. */
    static void late(String kind) {
        switch (kind) {
            case "stage" -> gate.thenRun(Work::red);
            case "open" -> {
                gate.complete(null);
                gate = new CompletableFuture<>();
            }
            case "periodic" -> SCHEDULER.scheduleWithFixedDelay(Work::red, 0, 10, TimeUnit.MILLISECONDS);
            default -> SCHEDULER.schedule(Work::red, 1, TimeUnit.HOURS).cancel(false);
        }
    }

    private static TimerTask timerTask(Runnable task) {
        return new TimerTask() {
            @Override
            public void run() {
                task.run();
            }
        };
    }

    private static Thread subclass(Runnable task) {
        return new Thread() {
            @Override
            public void run() {
                task.run();
            }
        };
    }

    private static Executor virtual() {
        try {
            return (Executor) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        } catch (ReflectiveOperationException tooOld) {
            throw new IllegalStateException(tooOld);
        }
    }
}
