package quotes;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.databind.ObjectMapper;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.CharConversionException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;

/** A small, ordinary JSON service on Jetty, on which the Java agent's cost is measured. It keeps no state. */
public final class Service extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final int MAX_BODY = 64 << 10;
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws Exception {
        URI listen = URI.create("http://" + System.getenv().getOrDefault("LISTEN", "127.0.0.1:8080"));
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new Service(), "/quotes");
        for (String route : List.of("/parse", "/sort", "/distance", "/wait")) {
            context.addServlet(new Compute(), route);
        }
        Server server = new Server(new InetSocketAddress(listen.getHost(), listen.getPort()));
        server.setHandler(context);
        server.start();
        int port = ((ServerConnector) server.getConnectors()[0]).getLocalPort();
        System.out.println("listening on " + listen.getHost() + ":" + port);
    }

    @Override
    protected void service(HttpServletRequest request, HttpServletResponse response) throws IOException {
        if (!request.getMethod().equals("POST")) {
            answer(response, 405, Map.of("error", "only POST is served"));
            return;
        }
        try {
            Order order = JSON.readValue(request.getInputStream().readNBytes(MAX_BODY), Order.class);
            Optional<String> problem = order == null ? Optional.of("the order is missing") : order.problem();
            if (problem.isPresent()) {
                answer(response, 400, Map.of("error", problem.get()));
            } else {
                answer(response, 200, Quote.of(order));
            }
        } catch (JacksonException | CharConversionException malformed) {
            answer(response, 400, Map.of("error", "the body is not an order"));
        }
    }

    private static void answer(HttpServletResponse response, int status, Object body) throws IOException {
        byte[] bytes = JSON.writeValueAsBytes(body);
        response.setStatus(status);
        response.setContentType("application/json");
        response.setContentLength(bytes.length);
        response.getOutputStream().write(bytes);
    }
}
