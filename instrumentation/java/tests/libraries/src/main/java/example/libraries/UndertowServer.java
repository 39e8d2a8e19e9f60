package example.libraries;

import io.undertow.Undertow;
import io.undertow.servlet.Servlets;
import io.undertow.servlet.api.DeploymentManager;
import io.undertow.servlet.util.ImmediateInstanceFactory;
import jakarta.servlet.ServletException;
import java.net.InetSocketAddress;

/** The jakarta servlet again, in a container that has no hooks of its own. */
final class UndertowServer {
    private UndertowServer() {
    }

    static int start() throws ServletException {
        var servlet = Servlets.servlet("all", JakartaServer.class, new ImmediateInstanceFactory<>(new JakartaServer()));
        DeploymentManager deployment = Servlets.defaultContainer().addDeployment(Servlets.deployment()
                .setDeploymentName("example").setContextPath("/").setClassLoader(UndertowServer.class.getClassLoader())
                .addServlet(servlet.addMapping("/*")));
        deployment.deploy();
        Undertow server = Undertow.builder().addHttpListener(0, "127.0.0.1").setHandler(deployment.start()).build();
        server.start();
        return ((InetSocketAddress) server.getListenerInfo().get(0).getAddress()).getPort();
    }
}
