package example.libraries;

import jakarta.ws.rs.GET;
import jakarta.ws.rs.Path;
import jakarta.ws.rs.PathParam;
import jakarta.ws.rs.core.Response;
import jakarta.ws.rs.ext.ExceptionMapper;
import java.net.InetSocketAddress;
import java.util.Map;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.server.Server;
import org.eclipse.jetty.server.ServerConnector;
import org.glassfish.jersey.server.ResourceConfig;
import org.glassfish.jersey.server.ServerProperties;
import org.glassfish.jersey.servlet.ServletContainer;

/** A JAX-RS resource with an exception mapper, on Jersey and Jetty. */
@Path("/")
public final class JerseyServer {
    /** Hides a runtime error in a rejection. */
    public static final class Mapper implements ExceptionMapper<RuntimeException> {
        @Override
        public Response toResponse(RuntimeException exception) {
            return Response.status(exception instanceof IllegalStateException ? 500 : 400).build();
        }
    }

    /** A sub-resource, whose path depends on the method that returns it. */
    public static final class Parts {
        @GET
        @Path("first")
        public void first() {
            Work.blue();
        }
    }

    static int start() throws Exception {
        ResourceConfig resources = new ResourceConfig(JerseyServer.class, Mapper.class)
                .addProperties(Map.of(ServerProperties.WADL_FEATURE_DISABLE, true));
        ServletContextHandler context = new ServletContextHandler();
        context.addServlet(new ServletContainer(resources), "/*");
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        server.setHandler(context);
        server.start();
        return ((ServerConnector) server.getConnectors()[0]).getLocalPort();
    }

    @Path("parts")
    public Parts parts() {
        return new Parts();
    }

    @GET
    @Path("unavailable")
    public Response unavailable() {
        Response response = Response.status(Response.Status.SERVICE_UNAVAILABLE).build();
        Work.blue();
        return response;
    }

    @GET
    @Path("work/{name}")
    public void work(@PathParam("name") String name) {
        Work.named(name).run();
    }
}
