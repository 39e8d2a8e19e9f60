package example.quarkus;

import example.shared.Work;
import io.quarkus.runtime.Quarkus;
import io.quarkus.runtime.QuarkusApplication;
import io.quarkus.runtime.annotations.QuarkusMain;
import io.quarkus.vertx.http.HttpServer;
import io.smallrye.mutiny.Uni;
import io.smallrye.mutiny.subscription.UniEmitter;
import jakarta.inject.Inject;
import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;
import jakarta.ws.rs.PathParam;
import java.time.Duration;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Serves {@code /WAY/WORK}: it waits in that way, and then does the work. */
@Path("/")
public class Service {
    /** Stands for a client whose own thread delivers the results of all requests. */
    private static final Queue<UniEmitter<? super Integer>> WAITING = new ConcurrentLinkedQueue<>();

    /** Runs once the server has started. */
    @QuarkusMain
    public static class Main implements QuarkusApplication {
        @Inject
        HttpServer server;

        @Override
        public int run(String... arguments) {
            Executors.newSingleThreadScheduledExecutor(work -> new Thread(work, "timer")).scheduleWithFixedDelay(() -> {
                for (var emitter = WAITING.poll(); emitter != null; emitter = WAITING.poll()) {
                    emitter.complete(1);
                }
            }, 0, 5, TimeUnit.MILLISECONDS);
            System.out.println("listening on 127.0.0.1:" + server.getPort());
            Quarkus.waitForExit();
            return 0;
        }
    }

    @GET
    @Path("blocking/{work}")
    public String blocking(@PathParam("work") String work) {
        return Work.run(work);
    }

    @GET
    @Path("delay/{work}")
    public Uni<String> delay(@PathParam("work") String work) {
        return Uni.createFrom().item(work).onItem().delayIt().by(Duration.ofMillis(1)).map(Work::run);
    }

    @GET
    @Path("emitter/{work}")
    public Uni<String> emitter(@PathParam("work") String work) {
        return Uni.createFrom().<Integer>emitter(WAITING::add).map(done -> Work.run(work));
    }
}
