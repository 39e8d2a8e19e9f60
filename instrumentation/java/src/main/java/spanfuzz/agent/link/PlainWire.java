package spanfuzz.agent.link;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;

/** A link's bytes as they are. */
final class PlainWire implements Wire {
    /** The JDK copies all that it is asked to write, however little the socket takes. */
    private static final int MAX_WRITE = 128 << 10;

    private final SocketChannel channel;

    PlainWire(SocketChannel channel) {
        this.channel = channel;
    }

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
            ByteBuffer part = output.slice();
            part.limit(Math.min(part.remaining(), MAX_WRITE));
            written = channel.write(part);
            output.position(output.position() + written);
        }
        return output.hasRemaining();
    }
}
