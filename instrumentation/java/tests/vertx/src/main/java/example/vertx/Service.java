package example.vertx;

import example.shared.Work;
import io.vertx.core.Future;
import io.vertx.core.Vertx;
import io.vertx.ext.web.Router;
import io.vertx.ext.web.RoutingContext;
import io.vertx.ext.web.client.WebClient;
import io.vertx.pgclient.PgBuilder;
import io.vertx.sqlclient.Pool;
import io.vertx.sqlclient.PoolOptions;

/** Serves {@code /WAY/WORK}: it waits in that way, and then does the work. Its pools have fewer connections than users. */
public final class Service {
    private static final Vertx VERTX = Vertx.vertx();
    private static final WebClient CLIENT = WebClient.create(VERTX);
    private static final Pool DATABASE = PgBuilder.pool().with(new PoolOptions().setMaxSize(2)).using(VERTX)
            .connectingTo("postgresql://postgres@" + System.getenv("DATABASE") + "/postgres").build();

    private Service() {
    }

    public static void main(String[] arguments) {
        VERTX.eventBus().<String>consumer("work", message -> message.reply(Work.run(message.body())));
        Router router = Router.router(VERTX);
        router.get("/:way/:work").handler(context -> handle(context).onSuccess(context::end).onFailure(context::fail));
        VERTX.createHttpServer().requestHandler(router).listen(0, "127.0.0.1")
                .onSuccess(server -> System.out.println("listening on 127.0.0.1:" + server.actualPort()));
    }

    private static Future<String> handle(RoutingContext context) {
        String work = context.pathParam("work");
        int port = context.request().localAddress().port();
        return switch (context.pathParam("way")) {
            case "delay" -> VERTX.timer(1).map(done -> Work.run(work));
            case "blocking" -> VERTX.executeBlocking(() -> Work.run(work));
            case "call" -> CLIENT.get(port, "127.0.0.1", "/here/blue?secret").send().map(response -> Work.run(work));
            case "sql" -> DATABASE.query("SELECT 1").execute().map(rows -> Work.run(work));
            case "bus" -> VERTX.eventBus().<String>request("work", work).map(reply -> reply.body());
            default -> Future.succeededFuture(Work.run(work));
        };
    }
}
