package specimen;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.lang.reflect.RecordComponent;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.URLDecoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.logging.Logger;

/** The Java service of the conformance suite. It knows nothing of the agent, and needs only the JDK. */
public final class Specimen {
    private static final Logger LOG = Logger.getLogger(Specimen.class.getName());
    private static final ExecutorService POOL = Executors.newCachedThreadPool();
    private static final ScheduledExecutorService TIMER = Executors.newSingleThreadScheduledExecutor();
    private static final HttpClient CLIENT = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private static final Suit TRUMP = Suit.HEARTS;

    private enum Suit {
        HEARTS("hearts"), SPADES("spades"), CLUBS("clubs");

        private final String word;

        Suit(String word) {
            this.word = word;
        }
    }

    private record Parcel(String from, String to, String handling) {
    }

    private Specimen() {
    }

    public static void main(String[] arguments) throws IOException {
        // Else each small answer waits for the client's delayed acknowledgement.
        System.setProperty("sun.net.httpserver.nodelay", "true");
        URI listen = URI.create("http://" + System.getenv().getOrDefault("LISTEN", "127.0.0.1:8080"));
        HttpServer server = HttpServer.create(new InetSocketAddress(listen.getHost(), listen.getPort()), 1024);
        server.createContext("/", Specimen::handle);
        server.setExecutor(Executors.newCachedThreadPool());
        Workers.start();
        server.start();
        System.out.println("listening on " + listen.getHost() + ":" + server.getAddress().getPort());
    }

    private static void handle(HttpExchange exchange) throws IOException {
        Map<String, String> query = query(exchange.getRequestURI());
        String number = query.getOrDefault("n", "1");
        if (!number.matches("-?\\d{1,9}")) {
            answer(exchange, 400, "n must be a number");
            return;
        }
        int n = Integer.parseInt(number);
        switch (exchange.getRequestURI().getPath()) {
            case "/ok" -> answer(exchange, 200, "ok");
            case "/branch" -> answer(exchange, 200, branchWork(n));
            case "/loop" -> answer(exchange, 200, loopWork(n));
            case "/spawn" -> answer(exchange, 200, spawn(n));
            case "/queue" -> answer(exchange, 200, Workers.inWorker(() -> branchWork(n)));
            case "/tables" -> {
                boolean passed = Workers.inWorker(() -> Workers.tableWork(query.getOrDefault("s", "")));
                answer(exchange, passed ? 500 : 200, "");
            }
            case "/stray" -> {
                Workers.stray();
                answer(exchange, 200, "started");
            }
            case "/late" -> {
                TIMER.schedule(Specimen::lateWork, 50, TimeUnit.MILLISECONDS);
                answer(exchange, 200, "started");
            }
            case "/forever" -> {
                TIMER.scheduleWithFixedDelay(Specimen::foreverWork, 10, 10, TimeUnit.MILLISECONDS);
                answer(exchange, 200, "started");
            }
            case "/call" -> answer(exchange, 200, call(query.getOrDefault("url", ""), n));
            case "/headers" -> answer(exchange, 200, header(exchange, "baggage") + header(exchange, "traceparent"));
            case "/environment" -> {
                byte[] output = Runtime.getRuntime().exec(new String[] {"env"}).getInputStream().readAllBytes();
                answer(exchange, 200, new String(output, StandardCharsets.UTF_8));
            }
            case "/status" -> answer(exchange, n, "");
            case "/fail" -> {
                failWork(exchange);
                afterWork();
            }
            case "/log" -> {
                LOG.info("specimen info");
                LOG.severe("specimen error");
                answer(exchange, 200, "logged");
            }
            case "/panic" -> panicWork();
            case "/compare" -> answer(exchange, 200, compareWork(n, query.getOrDefault("s", "")));
            case "/decode" -> answer(exchange, 200, "fragile".equals(decode(query).handling()) ? "gently" : "");
            case "/relay" -> answer(exchange, 200, relay(query.getOrDefault("url", "")));
            case "/echo" -> {
                exchange.getResponseHeaders().set("Content-Type", "application/json");
                answer(exchange, 200, new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8));
            }
            default -> answer(exchange, 404, "no such route");
        }
    }

    private static Parcel decode(Map<String, String> query) {
        List<String> values = Arrays.stream(Parcel.class.getRecordComponents()).map(RecordComponent::getName)
                .map(name -> query.getOrDefault(name, "")).toList();
        return new Parcel(values.get(0), values.get(1), values.get(2));
    }

    private static String branchWork(int n) {
        if (n == 0) {
            return "none";
        }
        return switch (n) {
            case 1 -> "one";
            case 2 -> "two";
            default -> "many";
        };
    }

    private static long loopWork(int rounds) {
        long sum = 0;
        for (int round = 0; round < rounds; round++) {
            sum += round;
        }
        return sum;
    }

    private static String compareWork(int n, String s) {
        if (n == 48879) {
            return "equal";
        }
        if (n + 1000 == 77777) {
            return "shifted";
        }
        String found = switch (n) {
            case 1111 -> "first";
            case 2222 -> "second";
            case 3333 -> "third";
            default -> "";
        };
        if ("lighthouse".equals(s)) {
            return "word";
        }
        found += switch (s) {
            case "north" -> "up";
            case "south" -> "down";
            case "westward" -> "left";
            default -> "";
        };
        if (s.startsWith("pre-")) {
            return "prefix";
        }
        if (s.endsWith(".suffix")) {
            return "suffix";
        }
        if (s.contains("needle")) {
            return "inside";
        }
        return s.equalsIgnoreCase("CaseBlind") ? TRUMP.word : found;
    }

    private static void lateWork() {
        LOG.fine("late");
    }

    private static void foreverWork() {
        LOG.fine("still here");
    }

    private static void failWork(HttpExchange exchange) throws IOException {
        answer(exchange, 500, "");
    }

    private static void afterWork() {
        LOG.fine("after");
    }

    private static void panicWork() {
        throw new IllegalStateException("specimen panic");
    }

    private static String spawn(int n) {
        return CompletableFuture.supplyAsync(() -> {
            try {
                Thread.sleep(1);
            } catch (InterruptedException stopped) {
                Thread.currentThread().interrupt();
            }
            return branchWork(n);
        }, POOL).join();
    }

    private static String call(String url, int count) {
        try {
            HttpRequest request = HttpRequest.newBuilder(URI.create(url)).build();
            List<CompletableFuture<HttpResponse<String>>> calls = new ArrayList<>();
            for (int made = 0; made < count; made++) {
                calls.add(CLIENT.sendAsync(request, HttpResponse.BodyHandlers.ofString()));
            }
            String last = "";
            for (CompletableFuture<HttpResponse<String>> call : calls) {
                last = call.thenApply(HttpResponse::body).exceptionally(Throwable::toString).join();
            }
            return last;
        } catch (IllegalArgumentException badUrl) {
            return badUrl.toString();
        }
    }

    private static String relay(String url) {
        try {
            HttpRequest request = HttpRequest.newBuilder(URI.create(url)).header("Content-Type", "application/json")
                    .POST(HttpRequest.BodyPublishers.ofString("{\"amount\":42}")).build();
            return CLIENT.send(request, HttpResponse.BodyHandlers.ofString()).body();
        } catch (IOException | InterruptedException | IllegalArgumentException failure) {
            return failure.toString();
        }
    }

    private static String header(HttpExchange exchange, String name) {
        return name + ": " + String.join(",", exchange.getRequestHeaders().getOrDefault(name, List.of())) + "\n";
    }

    private static Map<String, String> query(URI uri) {
        Map<String, String> query = new HashMap<>();
        for (String pair : uri.getRawQuery() == null ? new String[0] : uri.getRawQuery().split("&")) {
            String[] parts = pair.split("=", 2);
            query.put(parts[0], URLDecoder.decode(parts[parts.length - 1], StandardCharsets.UTF_8));
        }
        return query;
    }

    private static void answer(HttpExchange exchange, int status, Object body) throws IOException {
        byte[] bytes = body.toString().getBytes(StandardCharsets.UTF_8);
        try (exchange) {
            exchange.sendResponseHeaders(status, bytes.length == 0 ? -1 : bytes.length);
            if (bytes.length > 0) {
                exchange.getResponseBody().write(bytes);
            }
        }
    }
}
