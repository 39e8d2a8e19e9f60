package spanfuzz.agent;

import java.io.IOException;

/** An empty PostgreSQL on loopback. */
final class Postgres implements AutoCloseable {
    private final Process process;
    private final String address;

    Postgres() throws IOException {
        process = new ProcessBuilder("../../../../targets/postgres/start")
                .redirectError(ProcessBuilder.Redirect.INHERIT).start();
        address = process.inputReader().readLine().split(" ")[2];
    }

    String address() {
        return address;
    }

    @Override
    public void close() throws IOException {
        process.getOutputStream().close();
        process.onExit().join();
    }
}
