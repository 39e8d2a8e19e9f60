package example.webflux;

import example.shared.Work;
import io.r2dbc.spi.ConnectionFactories;
import java.time.Duration;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.r2dbc.core.DatabaseClient;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;
import org.springframework.web.reactive.function.client.WebClient;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Schedulers;

/** Serves {@code /WAY/WORK}: it waits in that way, and then does the work. Its pool has fewer connections than users. */
@SpringBootApplication
@RestController
public class Service {
    private static volatile String address;

    private final WebClient client = WebClient.create();
    private final DatabaseClient database = DatabaseClient.create(ConnectionFactories.get(
            "r2dbc:pool:postgresql://postgres@" + System.getenv("DATABASE") + "/postgres?maxSize=2"));

    public static void main(String[] arguments) {
        // Spring Boot 3 would otherwise set up a database of its own, and fail for lack of a URL.
        var context = SpringApplication.run(Service.class, "--server.address=127.0.0.1", "--server.port=0",
                "--spring.autoconfigure.exclude=org.springframework.boot.autoconfigure.r2dbc.R2dbcAutoConfiguration");
        address = "127.0.0.1:" + context.getEnvironment().getProperty("local.server.port");
        System.out.println("listening on " + address);
    }

    @GetMapping("/{way}/{work}")
    Mono<String> handle(@PathVariable("way") String way, @PathVariable("work") String work) {
        Mono<?> waiting = switch (way) {
            case "delay" -> Mono.delay(Duration.ofMillis(1));
            case "blocking" -> Mono.fromCallable(() -> 1).subscribeOn(Schedulers.boundedElastic());
            case "call" -> client.get().uri("http://" + address + "/here/blue?secret").retrieve().bodyToMono(String.class);
            case "sql" -> query(work);
            default -> Mono.just(1);
        };
        return waiting.map(done -> Work.run(work));
    }

    private Mono<?> query(String work) {
        Mono<Long> failing = database.sql("DELETE FROM absent").fetch().rowsUpdated().onErrorReturn(0L);
        return failing.then(database.sql("SET search_path = public").then())
                .then(database.sql("SELECT $1 AS name, 2 AS unread").bind(0, work).map(row -> row.get("name")).one());
    }
}
