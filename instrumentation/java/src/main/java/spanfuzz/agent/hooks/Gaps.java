package spanfuzz.agent.hooks;

import java.util.HashMap;
import java.util.Map;
import spanfuzz.agent.span.Health;

/** Tells {@link Health} of the servers that have no hook, and of the hooks that do not fit. */
final class Gaps {
    /** The servers that bypass all hooks, by a class that is loaded only when one is started. */
    private static final Map<String, String> UNHOOKED = new HashMap<>();

    static {
        UNHOOKED.put("akka/http/impl/engine/server/HttpServerBluePrint$", "Akka HTTP");
        UNHOOKED.put("org/apache/pekko/http/impl/engine/server/HttpServerBluePrint$", "Pekko HTTP");
        UNHOOKED.put("org/glassfish/grizzly/http/server/HttpServerFilter", "Grizzly");
        UNHOOKED.put("io/helidon/webserver/LoomServer", "Helidon 4");
        UNHOOKED.put("io/ktor/server/cio/CIOApplicationEngine", "Ktor's CIO engine");
        UNHOOKED.put("fi/iki/elonen/NanoHTTPD", "NanoHTTPD");
    }

    private Gaps() {
    }

    static void noteClass(String path) {
        String server = UNHOOKED.get(path);
        if (server != null) {
            Health.addLibrary(Health.NO_HOOK, server,
                    "Serve the routes that you fuzz with Tomcat, Jetty, Undertow or Netty.");
        }
    }

    /** Takes a class's name in either form. */
    static void noteMisfit(String className, String cause) {
        Health.addLibrary(Health.FAILED_PATCH, className.replace('/', '.'),
                "The hook does not fit: " + cause + ". Use a version that docs/versions.md lists, or upgrade spanfuzz.");
    }
}
