package example.protocols;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;

/** Serves gRPC, Bolt and MQTT. Its HTTP server takes paths like {@code /grpc/WAY/WORK} and {@code /sql/SOURCE/WAY}. */
public final class Service {
    private Service() {
    }

    /** Takes the URL of an MQTT broker. */
    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        Rpc rpc = new Rpc();
        Database database = new Database();
        Messages.subscribe(arguments[0]);
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 256);
        server.createContext("/grpc", exchange -> answer(exchange, rpc::call));
        server.createContext("/sql", exchange -> answer(exchange, database::run));
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
        System.out.println("bolt listening on 127.0.0.1:" + Bolt.start());
        System.out.println("listening on 127.0.0.1:" + server.getAddress().getPort());
    }

    @FunctionalInterface
    private interface Route {
        String run(String first, String second) throws Exception;
    }

    private static void answer(HttpExchange exchange, Route route) throws IOException {
        String[] path = exchange.getRequestURI().getPath().split("/");
        String body;
        try {
            body = route.run(path[2], path[3]);
        } catch (Exception failure) {
            body = failure.toString();
        }
        try (exchange) {
            exchange.sendResponseHeaders(200, 0);
            exchange.getResponseBody().write(body.getBytes(StandardCharsets.UTF_8));
        }
    }
}
