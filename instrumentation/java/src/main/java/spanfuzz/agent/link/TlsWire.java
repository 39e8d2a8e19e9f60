package spanfuzz.agent.link;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.SSLEngineResult;
import javax.net.ssl.SSLEngineResult.HandshakeStatus;
import javax.net.ssl.SSLEngineResult.Status;
import javax.net.ssl.SSLException;

/** A link's bytes in TLS records. The handshake is driven by what arrives, and output waits until it is done. */
final class TlsWire implements Wire {
    private static final byte HANDSHAKE_RECORD = 0x16;
    /** The answer to plain text. It is no preamble, so the dialer keeps its token to itself. */
    private static final String DEMAND = "SPANFUZZ TLS only: dial tls://HOST:PORT\n";
    /** Enough for a handshake with a long chain. A peer that causes more, and reads none, loses its link. */
    private static final int UNSENT_RECORDS = 4;

    private final PlainWire socket;
    private final SSLEngine engine;
    /** Both are kept ready to be added to. */
    private final ByteBuffer received;
    private final ByteBuffer unsent;
    private boolean begun;
    private boolean secured;

    TlsWire(PlainWire socket, SSLEngine engine) {
        this.socket = socket;
        this.engine = engine;
        this.received = ByteBuffer.allocate(engine.getSession().getPacketBufferSize());
        this.unsent = ByteBuffer.allocate(UNSENT_RECORDS * received.capacity());
    }

    @Override
    public int room() {
        return received.capacity();
    }

    @Override
    public void read(ByteBuffer input) throws IOException {
        socket.read(received);
        if (!begun && received.position() > 0) {
            begun = true;
            if (received.get(0) != HANDSHAKE_RECORD) {
                socket.write(ByteBuffer.wrap(DEMAND.getBytes(StandardCharsets.US_ASCII)));
                throw new ProtocolException("plain text");
            }
        }
    }

    @Override
    public boolean decode(ByteBuffer input) throws IOException {
        switch (engine.getHandshakeStatus()) {
            case NEED_TASK:
                engine.getDelegatedTask().run();
                return true;
            case NEED_WRAP:
                check(engine.wrap(ByteBuffer.allocate(0), unsent));
                return true;
            default:
                received.flip();
                SSLEngineResult result = engine.unwrap(received, input);
                received.compact();
                return (result.getStatus() != Status.BUFFER_UNDERFLOW || !received.hasRemaining())
                        && check(result).bytesConsumed() > 0;
        }
    }

    @Override
    public boolean write(ByteBuffer output) throws IOException {
        while (true) {
            unsent.flip();
            boolean blocked = socket.write(unsent);
            unsent.compact();
            if (blocked || !secured || !output.hasRemaining()
                    || check(engine.wrap(output, unsent)).bytesProduced() == 0) {
                return blocked;
            }
        }
    }

    private SSLEngineResult check(SSLEngineResult result) throws SSLException {
        if (result.getStatus() != Status.OK) {
            throw new SSLException("closed, or past a limit: " + result.getStatus());
        }
        secured |= result.getHandshakeStatus() == HandshakeStatus.FINISHED;
        return result;
    }
}
