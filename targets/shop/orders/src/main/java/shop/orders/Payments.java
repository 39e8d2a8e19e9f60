package shop.orders;

import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.Map;
import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Component;
import tools.jackson.databind.json.JsonMapper;

/** Calls to the payment service. Each returns the JSON of its answer. */
@Component
class Payments {
    private static final int ATTEMPTS = 3;

    private final String url = System.getenv().getOrDefault("PAYMENTS_URL", "http://127.0.0.1:8082");
    private final HttpClient client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private final JsonMapper json = new JsonMapper();

    /** An order has one charge, so it is safe to ask again while that is pending. */
    String charge(Order order, String wallet) throws InterruptedException {
        for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
            var answer = send("PUT", "/charges/" + order.id(), Map.of("wallet", wallet, "amount", order.due()));
            if (answer.statusCode() != HttpStatus.ACCEPTED.value()) {
                return accepted(answer);
            }
        }
        throw new Refusal(HttpStatus.CONFLICT, "the payment is still pending");
    }

    String refund(Order order, long amount) throws InterruptedException {
        return accepted(send("POST", "/charges/" + order.id() + "/refunds", Map.of("amount", amount)));
    }

    private HttpResponse<String> send(String method, String path, Map<String, Object> body) throws InterruptedException {
        var request = HttpRequest.newBuilder(URI.create(url + path))
            .timeout(Duration.ofMinutes(1))
            .header("Content-Type", "application/json")
            .method(method, HttpRequest.BodyPublishers.ofByteArray(json.writeValueAsBytes(body)));
        try {
            return client.send(request.build(), HttpResponse.BodyHandlers.ofString());
        } catch (IOException e) {
            throw new Refusal(HttpStatus.BAD_GATEWAY, "the payment service did not answer");
        }
    }

    private String accepted(HttpResponse<String> answer) {
        if (answer.statusCode() == HttpStatus.OK.value()) {
            return answer.body();
        }
        String why = answer.body().startsWith("{") ? json.readTree(answer.body()).path("error").asString() : "declined";
        throw new Refusal(HttpStatus.valueOf(answer.statusCode()), why);
    }
}
