package example.libraries;

import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingDeque;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingDeque;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.TimeUnit;

/** Workers of the service's own, each on its kind of queue. */
final class Workers {
    private static final BlockingQueue<Runnable> ONE = new LinkedBlockingQueue<>();
    private static final BlockingDeque<Runnable> SEVERAL = new LinkedBlockingDeque<>(2);
    private static final SynchronousQueue<Runnable> HANDOFF = new SynchronousQueue<>();
    private static final BlockingQueue<Object> CONNECTIONS = new ArrayBlockingQueue<>(2);
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    private Workers() {
    }

    /** Returns once each worker has asked its queue for an item. */
    static void start() throws InterruptedException {
        CONNECTIONS.add(new Object());
        CONNECTIONS.add(new Object());
        CountDownLatch ready = new CountDownLatch(5);
        serve(ready, () -> ONE.poll(10, TimeUnit.MILLISECONDS));
        serve(ready, () -> HANDOFF.poll(10, TimeUnit.MILLISECONDS));
        for (int worker = 0; worker < 3; worker++) {
            serve(ready, () -> SEVERAL.pollFirst(10, TimeUnit.MILLISECONDS));
        }
        ready.await();
    }

    private static void serve(CountDownLatch ready, Callable<Runnable> next) {
        THREADS.submit(() -> {
            next.call();
            ready.countDown();
            while (true) {
                Runnable task = next.call();
                if (task != null) {
                    task.run();
                }
            }
        });
    }

    static Executor named(String way) {
        return task -> {
            try {
                switch (way) {
                    case "queue" -> ONE.add(task);
                    case "handoff" -> HANDOFF.put(task);
                    case "pooled" -> THREADS.submit(() -> withConnection(task));
                    default -> offerUntilAccepted(task);
                }
            } catch (InterruptedException stopped) {
                throw new IllegalStateException(stopped);
            }
        };
    }

    private static void offerUntilAccepted(Runnable task) throws InterruptedException {
        while (!SEVERAL.offerLast(task, 1, TimeUnit.MICROSECONDS)) {
            Thread.yield();
        }
    }

    /** Takes an item that another request has put back. */
    private static boolean withConnection(Runnable task) throws InterruptedException {
        Object connection = CONNECTIONS.take();
        task.run();
        return CONNECTIONS.add(connection);
    }
}
