package example.libraries;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.concurrent.Executors;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.apache.logging.log4j.LogManager;
import org.slf4j.LoggerFactory;

/** Starts one server of each kind. The JDK's takes paths like {@code /task/WAY/WORK} and {@code /call/CLIENT?URL}. */
public final class Service {
    private Service() {
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 256);
        server.createContext("/", Service::handle);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
        Workers.start();
        System.out.println("jakarta listening on 127.0.0.1:" + JakartaServer.start());
        System.out.println("javax listening on 127.0.0.1:" + JavaxServer.start());
        System.out.println("undertow listening on 127.0.0.1:" + UndertowServer.start());
        System.out.println("jersey listening on 127.0.0.1:" + JerseyServer.start());
        System.out.println("netty listening on 127.0.0.1:" + NettyServer.start());
        System.out.println("listening on 127.0.0.1:" + server.getAddress().getPort());
    }

    private static void handle(HttpExchange exchange) throws IOException {
        String[] path = exchange.getRequestURI().getPath().substring(1).split("/");
        String body = "ok";
        int status = 200;
        switch (path[0]) {
            case "task" -> Ways.run(path[1], Work.named(path[2]));
            case "late" -> Ways.late(path[1]);
            case "call" -> body = Clients.get(path[1], exchange.getRequestURI().getRawQuery());
            case "relay" -> body = Clients.post(exchange.getRequestURI().getRawQuery());
            case "echo" -> {
                exchange.getResponseHeaders().set("Content-Type", "application/json");
                body = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.ISO_8859_1);
            }
            case "catch" -> {
                catchAll(exchange, Work.named(path[1]), Integer.parseInt(path[2]));
                return;
            }
            case "ignore" -> {
                ignore(Work.named(path[1]));
                status = 503;
            }
            case "expect" -> expect();
            case "log" -> log(path[1]);
            case "headers" -> body = header(exchange, "baggage") + "\n" + header(exchange, "traceparent");
            case "redirect" -> {
                exchange.getResponseHeaders().set("Location", "/headers");
                status = 302;
            }
            default -> Work.named(path[0]).run();
        }
        try (exchange) {
            exchange.sendResponseHeaders(status, body.length());
            exchange.getResponseBody().write(body.getBytes(StandardCharsets.ISO_8859_1));
        }
    }

    private static void catchAll(HttpExchange exchange, Runnable work, int status) throws IOException {
        try {
            work.run();
        } catch (RuntimeException any) {
            exchange.sendResponseHeaders(status, -1);
        }
    }

    private static void ignore(Runnable work) {
        try {
            work.run();
        } catch (RuntimeException any) {
            Work.red();
        }
    }

    private static void expect() {
        try {
            Work.divide();
        } catch (ArithmeticException expected) {
            Work.red();
        }
    }

    private static String header(HttpExchange exchange, String name) {
        return String.join("|", exchange.getRequestHeaders().getOrDefault(name, List.of("none")));
    }

    private static void log(String logger) {
        Exception cause = new IllegalStateException("not saved", new IOException("disk full"));
        switch (logger) {
            case "jul" -> {
                Logger.getLogger("example").warning("only a warning");
                Logger.getLogger("example").log(Level.SEVERE, "order 7 lost", cause);
            }
            case "logback" -> {
                LoggerFactory.getLogger("example").warn("only a warning");
                LoggerFactory.getLogger("example").error("order {} lost", 7, cause);
            }
            case "log4j" -> {
                LogManager.getLogger("example").warn("only a warning");
                LogManager.getLogger("example").error("order {} lost", 7, cause);
            }
            case "log4j1" -> {
                org.apache.log4j.Logger.getLogger("example").warn("only a warning");
                org.apache.log4j.Logger.getLogger("example").error("order 7 lost", cause);
            }
            case "fatal1" -> org.apache.log4j.Logger.getLogger("example").fatal("order 7 lost", cause);
            case "bare" -> Logger.getLogger("example").severe("order 7 lost");
            default -> LogManager.getLogger("example").atFatal().withThrowable(cause).log("order {} lost", 7);
        }
    }
}
