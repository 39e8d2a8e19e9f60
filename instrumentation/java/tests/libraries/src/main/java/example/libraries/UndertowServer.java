package example.libraries;

import io.undertow.Handlers;
import io.undertow.Undertow;
import io.undertow.server.handlers.BlockingHandler;
import io.undertow.servlet.Servlets;
import io.undertow.servlet.api.DeploymentManager;
import io.undertow.servlet.util.ImmediateInstanceFactory;
import jakarta.servlet.ServletException;
import java.net.InetSocketAddress;

/** The jakarta servlet again, in Undertow, beside a handler that is no servlet. */
final class UndertowServer {
    private UndertowServer() {
    }

    static int start() throws ServletException {
        var servlet = Servlets.servlet("all", JakartaServer.class, new ImmediateInstanceFactory<>(new JakartaServer()));
        DeploymentManager deployment = Servlets.defaultContainer().addDeployment(Servlets.deployment()
                .setDeploymentName("example").setContextPath("/").setClassLoader(UndertowServer.class.getClassLoader())
                .addServlet(servlet.setAsyncSupported(true).addMapping("/*")));
        deployment.deploy();
        var handler = new BlockingHandler(exchange -> Work.named(exchange.getRelativePath().substring(1)).run());
        var routes = Handlers.path(deployment.start()).addPrefixPath("/handler", handler);
        Undertow server = Undertow.builder().addHttpListener(0, "127.0.0.1").setHandler(routes).build();
        server.start();
        return ((InetSocketAddress) server.getListenerInfo().get(0).getAddress()).getPort();
    }
}
