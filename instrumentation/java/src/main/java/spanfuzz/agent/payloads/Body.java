package spanfuzz.agent.payloads;

import java.io.ByteArrayOutputStream;
import java.io.FilterInputStream;
import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import spanfuzz.agent.link.Report;

/** A copy of the start of a request or response, taken as its bytes pass by. */
public final class Body {
    private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    private String type = "";

    Body() {
    }

    /** Takes a {@code Content-Type}, or null, and keeps its media type. */
    public synchronized void type(Object contentType) {
        type = contentType == null ? "" : contentType.toString().split(";", 2)[0].trim();
    }

    /** A length below zero, as at the end of a stream, adds nothing. */
    public synchronized void add(byte[] source, int offset, int length) {
        if (length > 0) {
            bytes.write(source, offset, Math.min(length, Report.MAX_BODY - bytes.size()));
        }
    }

    /** Leaves the buffer as it is. */
    public synchronized void add(ByteBuffer source) {
        byte[] copy = new byte[Math.min(source.remaining(), Report.MAX_BODY - bytes.size())];
        source.duplicate().get(copy);
        bytes.write(copy, 0, copy.length);
    }

    /** Starts again, as a client does that sends its request once more. */
    public synchronized void clear() {
        bytes.reset();
    }

    public synchronized boolean hasType() {
        return !type.isEmpty();
    }

    public InputStream copying(InputStream source) {
        return new FilterInputStream(source) {
            @Override
            public int read() throws IOException {
                int next = in.read();
                add(new byte[] {(byte) next}, 0, next < 0 ? 0 : 1);
                return next;
            }

            @Override
            public int read(byte[] into, int offset, int length) throws IOException {
                int count = in.read(into, offset, length);
                add(into, offset, count);
                return count;
            }
        };
    }

    public OutputStream copying(OutputStream sink) {
        return new FilterOutputStream(sink) {
            @Override
            public void write(int next) throws IOException {
                out.write(next);
                add(new byte[] {(byte) next}, 0, 1);
            }

            @Override
            public void write(byte[] from, int offset, int length) throws IOException {
                out.write(from, offset, length);
                add(from, offset, length);
            }

            @Override
            public void close() throws IOException {
                out.close();
            }
        };
    }

    synchronized String type() {
        return type;
    }

    synchronized byte[] bytes() {
        return bytes.toByteArray();
    }
}
