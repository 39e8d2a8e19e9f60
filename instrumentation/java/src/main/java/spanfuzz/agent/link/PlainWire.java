package spanfuzz.agent.link;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;

/** A link's bytes as they are. */
record PlainWire(SocketChannel channel) implements Wire {
    /** The JDK copies all that it is asked to write, however little the socket takes. */
    private static final int MAX_WRITE = 128 << 10;

    @Override
    public int room() {
        return 0;
    }

    @Override
    public void read(ByteBuffer input) throws IOException {
        if (channel.read(input) < 0) {
            throw new EOFException();
        }
    }

    @Override
    public boolean decode(ByteBuffer input) {
        return false;
    }

    @Override
    public boolean write(ByteBuffer output) throws IOException {
        int written = 1;
        while (output.hasRemaining() && written > 0) {
            written = channel.write(output.slice(output.position(), Math.min(output.remaining(), MAX_WRITE)));
            output.position(output.position() + written);
        }
        return output.hasRemaining();
    }
}
