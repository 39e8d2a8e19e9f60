package example.libraries;

import jakarta.servlet.AsyncContext;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import org.eclipse.jetty.ee10.servlet.ErrorPageErrorHandler;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;

/** A jakarta servlet on Jetty 12. */
public final class JakartaServer extends HttpServlet {
    private static final long serialVersionUID = 1;

    static int start() throws Exception {
        ServletHolder holder = new ServletHolder(new JakartaServer());
        holder.setAsyncSupported(true);
        ErrorPageErrorHandler errors = new ErrorPageErrorHandler();
        errors.addErrorPage(500, "/error");
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(holder, "/*");
        context.setErrorHandler(errors);
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        server.setHandler(context);
        server.start();
        return ((ServerConnector) server.getConnectors()[0]).getLocalPort();
    }

    @Override
    protected void doPost(HttpServletRequest request, HttpServletResponse response) throws IOException {
        response.setContentType("application/json");
        response.getOutputStream().write(request.getInputStream().readAllBytes());
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        switch (request.getPathInfo()) {
            case "/async" -> {
                AsyncContext later = request.startAsync();
                later.start(() -> {
                    Work.green();
                    later.dispatch("/accepted");
                });
            }
            case "/accepted" -> {
                Work.red();
                response.setStatus(202);
            }
            case "/refuse" -> response.sendError(422);
            case "/unavailable" -> {
                response.sendError(503);
                Work.blue();
            }
            case "/error" -> Work.errorPage();
            default -> Work.named(request.getPathInfo().substring(1)).run();
        }
    }
}
