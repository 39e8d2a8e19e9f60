package spanfuzz.agent.link;

import java.io.IOException;
import java.nio.ByteBuffer;

/** What a link's bytes travel on, in plain text or in TLS. No method blocks. */
interface Wire {
    /** The room that {@link #decode} needs in the input. */
    int room();

    /** Reads the socket once. What it brought is in the input now, or will be after {@link #decode}. */
    void read(ByteBuffer input) throws IOException;

    /** Works on what has been read. False once there is nothing more to be had from it. */
    boolean decode(ByteBuffer input) throws IOException;

    /** Takes as much of the output as it can. True if the rest waits for room in the socket. */
    boolean write(ByteBuffer output) throws IOException;
}
