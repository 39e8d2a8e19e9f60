package host;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URL;
import java.net.URLClassLoader;

/** Runs a plug-in for each request, in a new class loader. */
public final class Host extends URLClassLoader {
    /** Whether the plug-in sees only {@code java.*}, as in OSGi. */
    private final boolean isolated;

    private Host(boolean isolated) {
        super(new URL[] {Host.class.getProtectionDomain().getCodeSource().getLocation()});
        this.isolated = isolated;
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.createContext("/", Host::handle);
        server.start();
        System.out.println("listening on 127.0.0.1:" + server.getAddress().getPort());
    }

    private static void handle(HttpExchange exchange) throws IOException {
        try (exchange; Host loader = new Host(exchange.getRequestURI().getPath().equals("/isolated"))) {
            ((Runnable) loader.loadClass("host.Plugin").getConstructor().newInstance()).run();
            exchange.sendResponseHeaders(200, -1);
        } catch (ReflectiveOperationException failure) {
            throw new IOException(failure);
        }
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        boolean own = isolated ? !name.startsWith("java.") : name.startsWith("host.");
        return own ? findClass(name) : super.loadClass(name, resolve);
    }
}
