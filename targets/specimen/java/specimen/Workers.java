package specimen;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/** The workers that live as long as the service. */
final class Workers {
    private static final BlockingQueue<Runnable> JOBS = new LinkedBlockingQueue<>();
    private static final Semaphore STRAYS = new Semaphore(0);
    /** Gives each byte one of eight classes. */
    private static final int[] CLASSES = IntStream.range(0, 256).map(value -> value * 5 % 8).toArray();

    private Workers() {
    }

    static void start() {
        new Thread(Workers::serveJobs, "worker").start();
        new Thread(Workers::serveStrays, "stray").start();
    }

    static <T> T inWorker(Supplier<T> work) {
        CompletableFuture<T> outcome = new CompletableFuture<>();
        JOBS.add(() -> outcome.complete(work.get()));
        return outcome.join();
    }

    static boolean tableWork(String s) {
        return s.length() >= 7 && classOf(s, 0) == 3 && classOf(s, 1) == 6 && classOf(s, 2) == 2 && classOf(s, 3) == 7
                && classOf(s, 4) == 4 && classOf(s, 5) == 2 && classOf(s, 6) == 3;
    }

    static void stray() {
        STRAYS.release();
    }

    private static int classOf(String s, int at) {
        return CLASSES[s.charAt(at) & 0xff];
    }

    private static void serveJobs() {
        try {
            while (true) {
                JOBS.take().run();
            }
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    private static void serveStrays() {
        while (true) {
            STRAYS.acquireUninterruptibly();
            strayWork();
        }
    }

    private static void strayWork() {
    }
}
