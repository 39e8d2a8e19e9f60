package example.shaded;

import java.io.IOException;
import java.net.InetSocketAddress;
import javax.servlet.AsyncContext;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.eclipse.jetty.servlet.ErrorPageErrorHandler;
import org.eclipse.jetty.servlet.ServletContextHandler;

/** A javax servlet on Jetty 9. */
public final class Service extends HttpServlet {
    private static final long serialVersionUID = 1;

    public static void main(String[] arguments) throws Exception {
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        ServletContextHandler context = new ServletContextHandler(server, "/");
        context.addServlet(Service.class, "/*").setAsyncSupported(true);
        ErrorPageErrorHandler errors = new ErrorPageErrorHandler();
        errors.addErrorPage(500, "/error");
        context.setErrorHandler(errors);
        server.start();
        System.out.println("listening on 127.0.0.1:" + ((ServerConnector) server.getConnectors()[0]).getLocalPort());
    }

    @Override
    protected void doPost(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.setContentType("application/json");
        response.getOutputStream().write(request.getInputStream().readAllBytes());
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        switch (request.getPathInfo()) {
            case "/red" -> red();
            case "/async" -> {
                AsyncContext later = request.startAsync();
                later.start(() -> green(later));
            }
            case "/accepted" -> {
                response.setStatus(202);
                red();
            }
            case "/throw" -> fail();
            case "/unavailable" -> {
                response.setStatus(503);
                blue();
            }
            case "/error" -> errorPage();
            default -> response.sendError(422);
        }
    }

    private static void red() {
    }

    private static void green(AsyncContext later) {
        later.dispatch("/accepted");
    }

    private static void blue() {
    }

    private static void errorPage() {
    }

    private static void fail() {
        throw new IllegalStateException("planted");
    }
}
