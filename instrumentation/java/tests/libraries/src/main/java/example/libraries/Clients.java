package example.libraries;

import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.net.URLConnection;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import okhttp3.Call;
import okhttp3.Callback;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;
import org.apache.hc.client5.http.async.methods.SimpleRequestBuilder;
import org.apache.hc.client5.http.impl.async.CloseableHttpAsyncClient;
import org.apache.hc.client5.http.impl.async.HttpAsyncClients;
import org.apache.hc.client5.http.impl.classic.CloseableHttpClient;
import org.apache.hc.client5.http.impl.classic.HttpClients;
import org.apache.hc.core5.http.io.entity.EntityUtils;
import org.apache.hc.core5.http.io.support.ClassicRequestBuilder;
import org.apache.http.client.methods.RequestBuilder;
import org.apache.http.impl.client.HttpClientBuilder;

/** Makes a GET with baggage of its own, by any client. The result is the body and the ack that the caller saw. */
final class Clients {
    private static final String BAGGAGE = "baggage";
    private static final String OWN = "tenant=ada";
    private static final String ACK = "spanfuzz-ack";

    private static final HttpClient JDK = HttpClient.newBuilder().followRedirects(HttpClient.Redirect.NORMAL).build();
    private static final org.apache.http.client.HttpClient APACHE_4 = HttpClientBuilder.create().build();
    private static final CloseableHttpClient APACHE_5 = HttpClients.createDefault();
    private static final CloseableHttpAsyncClient APACHE_5_ASYNC = HttpAsyncClients.createDefault();
    private static final OkHttpClient OK_HTTP = new OkHttpClient();

    private Clients() {
    }

    static String get(String client, String url) {
        try {
            return switch (client) {
                case "urlconnection" -> urlConnection(url);
                case "jdk" -> seen(JDK.send(jdkRequest(url), HttpResponse.BodyHandlers.ofString()));
                case "jdk-async" ->
                    JDK.sendAsync(jdkRequest(url), HttpResponse.BodyHandlers.ofString()).thenApply(Clients::seen).get();
                case "apache4" -> apache4(url);
                case "apache5" -> APACHE_5.execute(ClassicRequestBuilder.get(url).addHeader(BAGGAGE, OWN).build(),
                        response -> seen(EntityUtils.toString(response.getEntity()), response.getFirstHeader(ACK)));
                case "apache5-async" -> apache5Async(url);
                case "okhttp" -> seen(okHttpCall(url).execute());
                default -> okHttpAsync(url);
            };
        } catch (IOException | ExecutionException | InterruptedException failure) {
            return "failed";
        }
    }

    static String post(String url) {
        HttpRequest request = HttpRequest.newBuilder(URI.create(url)).header("Content-Type", "application/json")
                .POST(HttpRequest.BodyPublishers.ofString("[42]")).build();
        return JDK.sendAsync(request, HttpResponse.BodyHandlers.ofString()).join().body();
    }

    private static String urlConnection(String url) throws IOException {
        URLConnection connection = URI.create(url).toURL().openConnection();
        connection.setRequestProperty(BAGGAGE, OWN);
        try (InputStream body = connection.getInputStream()) {
            return seen(new String(body.readAllBytes(), StandardCharsets.UTF_8), connection.getHeaderField(ACK));
        }
    }

    private static HttpRequest jdkRequest(String url) {
        return HttpRequest.newBuilder(URI.create(url)).header(BAGGAGE, OWN).build();
    }

    private static String apache4(String url) throws IOException {
        return APACHE_4.execute(RequestBuilder.get(url).addHeader(BAGGAGE, OWN).build(), response ->
                seen(org.apache.http.util.EntityUtils.toString(response.getEntity()), response.getFirstHeader(ACK)));
    }

    private static String apache5Async(String url) throws ExecutionException, InterruptedException {
        APACHE_5_ASYNC.start();
        var response = APACHE_5_ASYNC.execute(SimpleRequestBuilder.get(url).addHeader(BAGGAGE, OWN).build(), null).get();
        return seen(response.getBodyText(), response.getFirstHeader(ACK));
    }

    private static Call okHttpCall(String url) {
        return OK_HTTP.newCall(new Request.Builder().url(url).header(BAGGAGE, OWN).build());
    }

    private static String okHttpAsync(String url) throws ExecutionException, InterruptedException {
        CompletableFuture<String> result = new CompletableFuture<>();
        okHttpCall(url).enqueue(new Callback() {
            @Override
            public void onResponse(Call call, Response response) throws IOException {
                result.complete(seen(response));
            }

            @Override
            public void onFailure(Call call, IOException failure) {
                result.completeExceptionally(failure);
            }
        });
        return result.get();
    }

    private static String seen(HttpResponse<String> response) {
        return seen(response.body(), response.headers().firstValue(ACK).orElse(null));
    }

    private static String seen(Response response) throws IOException {
        return seen(response.body().string(), response.header(ACK));
    }

    private static String seen(String body, Object ack) {
        Work.green();
        return body + "\n" + ack;
    }
}
