package example.java8;

import example.shared.Work;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import javax.servlet.http.HttpServletRequest;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.client.RestTemplate;

/** Serves {@code /WAY/WORK}: it hands the work over in that way. */
@SpringBootApplication
@RestController
public class Service {
    private static final ExecutorService POOL = Executors.newFixedThreadPool(2);
    private static final BlockingQueue<Runnable> QUEUE = new LinkedBlockingQueue<>();

    public static void main(String[] arguments) throws InterruptedException {
        ApplicationContext context = SpringApplication.run(Service.class, "--server.address=127.0.0.1", "--server.port=0");
        System.out.println("listening on 127.0.0.1:" + context.getEnvironment().getProperty("local.server.port"));
        while (true) {
            QUEUE.take().run();
        }
    }

    @GetMapping("/{way}/{work}")
    CompletableFuture<String> handle(@PathVariable String way, @PathVariable String work, HttpServletRequest request) {
        if (way.equals("call")) {
            String url = "http://127.0.0.1:" + request.getLocalPort() + "/here/blue?secret";
            new RestTemplate().getForObject(url, String.class);
        }
        return CompletableFuture.supplyAsync(() -> Work.run(work), executor(way));
    }

    private static Executor executor(String way) {
        switch (way) {
            case "blocking":
                return POOL;
            case "forkjoin":
                return ForkJoinPool.commonPool();
            case "thread":
                return task -> new Thread(task).start();
            case "queue":
                return task -> QUEUE.add(task);
            default:
                return Runnable::run;
        }
    }
}
