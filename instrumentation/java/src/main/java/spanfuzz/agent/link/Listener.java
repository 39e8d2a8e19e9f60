package spanfuzz.agent.link;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;

/**
 * The agent's one thread, which accepts fuzzers and serves all their links without blocking.
 *
 * <p>A report that finds it idle wakes it and leaves at once. While reports keep coming, it looks for them on a
 * timer instead, so a busy service pays for one write per batch and for no wake-ups.
 */
public final class Listener implements AutoCloseable {
    private static final int MAX_LINKS = 256;
    private static final long BATCH_NANOS = TimeUnit.MILLISECONDS.toNanos(2);
    private static final long RETRY_NANOS = TimeUnit.MILLISECONDS.toNanos(100);

    private final String host;
    private final String service;
    private final String build;
    private final byte[] token;
    private final Identity identity;
    private final ServerSocketChannel server;
    private final Selector selector;
    private final List<Link> links = new CopyOnWriteArrayList<>();
    private final AtomicBoolean idle = new AtomicBoolean();
    private final Thread thread = new Thread(this::run, "spanfuzz-link");

    /** Binds the address. An empty token is allowed only on loopback. The identity may be null. */
    public Listener(String listen, String service, String build, String token, Identity identity) throws IOException {
        InetSocketAddress address = parse(listen);
        if (token.isEmpty() && !address.getAddress().isLoopbackAddress()) {
            throw new IOException(listen + " is not on loopback, so SPANFUZZ_TOKEN must be set");
        }
        this.host = listen.startsWith(":") ? "0.0.0.0" : listen.substring(0, listen.lastIndexOf(':'));
        this.service = service;
        this.build = build;
        this.identity = identity;
        this.token = token.getBytes(StandardCharsets.UTF_8);
        this.server = ServerSocketChannel.open();
        this.selector = Selector.open();
        try {
            server.bind(address, MAX_LINKS).configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
        } catch (IOException failure) {
            close();
            throw new IOException("cannot listen on " + listen + ": " + failure.getMessage(), failure);
        }
    }

    private static InetSocketAddress parse(String listen) throws IOException {
        int colon = listen.lastIndexOf(':');
        String port = listen.substring(colon + 1);
        if (colon < 0 || !port.matches("\\d{1,5}") || Integer.parseInt(port) > 0xffff) {
            throw new IOException("SPANFUZZ_LISTEN is `" + listen + "`; write HOST:PORT, like 127.0.0.1:7701");
        }
        String host = colon == 0 ? "0.0.0.0" : listen.substring(0, colon);
        InetSocketAddress address = new InetSocketAddress(host, Integer.parseInt(port));
        if (address.isUnresolved()) {
            throw new IOException("SPANFUZZ_LISTEN names the unknown host " + address.getHostString());
        }
        return address;
    }

    public String address() {
        return (identity == null ? "" : "tls://") + host + ":" + server.socket().getLocalPort();
    }

    public void start() {
        thread.setDaemon(true);
        thread.start();
    }

    /** Returns once its subscribers are gone: they are kept for the whole process, where another listener may follow. */
    @Override
    public void close() throws IOException {
        selector.close();
        server.close();
        try {
            thread.join();
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
    }

    String service() {
        return service;
    }

    String build() {
        return build;
    }

    boolean hasToken() {
        return token.length > 0;
    }

    boolean accepts(byte[] presented) {
        return MessageDigest.isEqual(presented, token);
    }

    void wake() {
        if (idle.get() && idle.getAndSet(false)) {
            selector.wakeup();
        }
    }

    private void run() {
        while (selector.isOpen()) {
            try {
                long wait = serveLinks();
                if (wait == 0) {
                    selector.selectNow();
                } else {
                    selector.select(TimeUnit.NANOSECONDS.toMillis(wait - 1) + 1);
                }
                selector.selectedKeys().forEach(this::ready);
                selector.selectedKeys().clear();
                idle.set(false);
            } catch (Throwable failure) {
                // The service is short of memory, which may pass.
                LockSupport.parkNanos(RETRY_NANOS);
            }
        }
        links.forEach(this::drop);
    }

    /** Flushes every link, and returns the nanoseconds for which the thread may sleep. */
    private long serveLinks() {
        long now = System.nanoTime();
        long wait = Long.MAX_VALUE;
        boolean busy = false;
        for (Link link : links) {
            try {
                wait = Math.min(wait, link.expire(now));
                busy |= link.flush();
            } catch (IOException | RuntimeException broken) {
                drop(link);
            }
        }
        if (busy) {
            return Math.min(wait, BATCH_NANOS);
        }
        // A report that came just before this saw no reason to wake anyone.
        idle.set(true);
        return links.stream().anyMatch(Link::canFlush) ? 0 : wait;
    }

    private void ready(SelectionKey key) {
        if (key.attachment() instanceof Link) {
            Link link = (Link) key.attachment();
            try {
                if (key.isReadable()) {
                    link.read();
                }
            } catch (IOException | RuntimeException broken) {
                drop(link);
            }
        } else {
            accept();
        }
    }

    private void accept() {
        Link link = null;
        try {
            SocketChannel channel = server.accept();
            if (channel == null) {
                return;
            }
            SelectionKey key = channel.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            PlainWire socket = new PlainWire(channel);
            link = new Link(this, key, identity == null ? socket : identity.secure(socket));
            key.attach(link);
            links.add(link);
            channel.setOption(StandardSocketOptions.TCP_NODELAY, true);
            channel.setOption(StandardSocketOptions.SO_KEEPALIVE, true);
            link.flush();
            if (links.size() > MAX_LINKS) {
                link.refuse(Frames.TOO_MANY_SUBSCRIBERS, "too many subscribers");
                drop(link);
            }
        } catch (IOException failure) {
            if (link == null) {
                // The service has no file descriptor left, and the connection stays pending.
                LockSupport.parkNanos(RETRY_NANOS);
            } else {
                drop(link);
            }
        }
    }

    private void drop(Link link) {
        links.remove(link);
        link.close();
    }
}
