package spanfuzz.agent.link;

import java.io.IOException;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.SocketChannel;
import java.util.concurrent.TimeUnit;

/** One connection from a fuzzer, from its preamble to its close. Only the listener's thread touches it. */
final class Link {
    private static final long HANDSHAKE_NANOS = TimeUnit.SECONDS.toNanos(5);

    private final Listener listener;
    private final SelectionKey key;
    private final SocketChannel channel;
    private final Wire wire;
    private final long handshakeDeadline = System.nanoTime() + HANDSHAKE_NANOS;
    private final ByteBuffer input;
    private ByteBuffer output = ByteBuffer.wrap(Frames.PREAMBLE);
    private int preambleRead;
    private Subscriber subscriber;
    /** The request that is being answered. Later frames wait for it, which keeps the answers in order. */
    private Frames.Describe describing;

    Link(Listener listener, SelectionKey key, Wire wire) {
        this.listener = listener;
        this.key = key;
        this.channel = (SocketChannel) key.channel();
        this.wire = wire;
        this.input = ByteBuffer.allocate(Integer.BYTES + Frames.MAX_INCOMING + wire.room());
    }

    /** Handles the frames that have arrived. Any exception means that the link must close. */
    void read() throws IOException {
        wire.read(input);
        handleInput();
    }

    private void handleInput() throws IOException {
        do {
            handleFrames();
        } while (describing == null && wire.decode(input));
    }

    private void handleFrames() throws IOException {
        input.flip();
        while (preambleRead < Frames.PREAMBLE.length && input.hasRemaining()) {
            if (input.get() != Frames.PREAMBLE[preambleRead++]) {
                throw new ProtocolException("not a fuzzer of this version");
            }
        }
        for (Frames.Incoming frame = nextFrame(); frame != null; frame = nextFrame()) {
            if (subscriber == null) {
                subscribe(frame);
            } else if (frame instanceof Frames.Sync) {
                subscriber.sync(((Frames.Sync) frame).serial);
            } else if (frame instanceof Frames.Describe) {
                describing = (Frames.Describe) frame;
                if ((describing.what & Description.HEALTH) != 0) {
                    subscriber.describeHealth();
                }
            } else if (frame instanceof Frames.Expect) {
                subscriber.expected().add((Frames.Expect) frame, System.nanoTime());
            }
        }
        input.compact();
    }

    private Frames.Incoming nextFrame() throws ProtocolException {
        return describing == null ? Frames.read(input) : null;
    }

    private void subscribe(Frames.Incoming frame) throws IOException {
        if (!(frame instanceof Frames.Subscribe)) {
            throw new ProtocolException("the first frame is not Subscribe");
        }
        Frames.Subscribe request = (Frames.Subscribe) frame;
        if (!listener.hasToken()) {
            String why = Peer.check(channel.getRemoteAddress(), channel.getLocalAddress());
            if (why != null) {
                refuse(Frames.WRONG_USER, why);
                throw new ProtocolException(why);
            }
        } else if (!listener.accepts(request.token)) {
            refuse(Frames.WRONG_TOKEN, "wrong token");
            throw new ProtocolException("wrong token");
        }
        subscriber = new Subscriber(request.prefix, request.lingerMillis, listener::wake);
        subscriber.open(listener.service(), listener.build());
    }

    /** A new socket has room for these few bytes, so they need no queue. */
    void refuse(int code, String message) throws IOException {
        Encoder refusal = new Encoder(0);
        Frames.refusal(refusal, code, message);
        wire.write(output);
        wire.write(refusal.view());
        // Closing with unread input would reset the connection, and could lose the refusal.
        channel.shutdownOutput();
        input.clear();
        channel.read(input);
    }

    /** Ends what is overdue, and returns the nanoseconds until something else will be. */
    long expire(long now) throws IOException {
        if (subscriber == null ? now - handshakeDeadline >= 0 : subscriber.isClosed()) {
            throw new ProtocolException("never subscribed, or replaced");
        }
        return subscriber == null ? handshakeDeadline - now : subscriber.expire(now);
    }

    /** Writes one batch, or as much of it as the socket takes. True if anything was written. */
    boolean flush() throws IOException {
        if (!output.hasRemaining() && subscriber != null) {
            while (describing != null && !subscriber.describe(describing.what)) {
                describing = null;
                handleInput();
            }
            output = subscriber.take();
        }
        int start = output.position();
        boolean blocked = wire.write(output);
        // A subscriber that does not read is not read either, so its Syncs cannot pile up answers.
        boolean full = describing != null || subscriber != null && subscriber.isFull();
        key.interestOps((full ? 0 : SelectionKey.OP_READ) | (blocked ? SelectionKey.OP_WRITE : 0));
        return output.position() > start;
    }

    boolean canFlush() {
        return subscriber != null && !output.hasRemaining() && (describing != null || subscriber.hasQueued());
    }

    void close() {
        if (subscriber != null) {
            subscriber.close();
        }
        try {
            channel.close();
        } catch (IOException alreadyBroken) {
            key.cancel();
        }
    }
}
