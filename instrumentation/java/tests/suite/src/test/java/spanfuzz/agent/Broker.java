package spanfuzz.agent;

import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;

/** Mosquitto on a free port of loopback. */
final class Broker implements AutoCloseable {
    private static final Path DEBIAN = Path.of("/usr/sbin/mosquitto");

    private final Process process;
    private final int port;

    Broker() throws IOException {
        try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            port = free.getLocalPort();
        }
        Path settings = Files.writeString(Path.of("target", "mosquitto.conf"),
                "listener " + port + " 127.0.0.1\nallow_anonymous true\nconnection_messages false\n");
        String program = Files.exists(DEBIAN) ? DEBIAN.toString() : "mosquitto";
        process = new ProcessBuilder(program, "-c", settings.toString()).redirectErrorStream(true).start();
        Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
        BufferedReader log = process.inputReader();
        assertTrue(log.lines().anyMatch(line -> line.endsWith("running")), "Mosquitto did not start");
    }

    String url() {
        return "tcp://127.0.0.1:" + port;
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}
