package spanfuzz.agent;

import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.Socket;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import spanfuzz.agent.span.Tag;

/** Writes Bolt's requests by hand, since its own client has no way to set a header. */
final class BoltClient implements AutoCloseable {
    static final int TWO_WAY = 1;
    static final int ONE_WAY = 2;

    private final Socket socket;
    private final ByteArrayOutputStream unsent = new ByteArrayOutputStream();

    /** The acknowledgement is empty if the response has no header. */
    record Response(int id, int status, String ack) {
    }

    BoltClient(String url) throws IOException {
        socket = new Socket("127.0.0.1", URI.create(url).getPort());
        socket.setSoTimeout(Fuzzer.PATIENCE_MILLIS);
    }

    /** Queues a request whose content is a short string in Hessian. The tag may be null. */
    BoltClient add(int type, int id, String className, String content, Tag tag) throws IOException {
        ByteArrayOutputStream header = new ByteArrayOutputStream();
        for (String text : tag == null ? List.<String>of() : List.of("other", "", Tag.BAGGAGE, tag.baggage(List.of()))) {
            new DataOutputStream(header).writeInt(text.length());
            new DataOutputStream(header).writeBytes(text);
        }
        DataOutputStream out = new DataOutputStream(unsent);
        out.write(new byte[] {1, (byte) type, 0, 1, 1});
        out.writeInt(id);
        out.write(1);
        out.writeInt(Fuzzer.PATIENCE_MILLIS);
        out.writeShort(className.length());
        out.writeShort(header.size());
        out.writeInt(1 + content.length());
        out.writeBytes(className);
        header.writeTo(out);
        out.writeBytes((char) content.length() + content);
        return this;
    }

    /** Sends what is queued in one write, and reads one response. */
    Response receive() throws IOException {
        unsent.writeTo(socket.getOutputStream());
        unsent.reset();
        DataInputStream in = new DataInputStream(socket.getInputStream());
        ByteBuffer head = ByteBuffer.wrap(in.readNBytes(20));
        in.skipNBytes(head.getShort(12));
        String header = new String(in.readNBytes(head.getShort(14)), StandardCharsets.US_ASCII);
        in.skipNBytes(head.getInt(16));
        return new Response(head.getInt(5), head.getShort(10), header.replace("\0\0\0\f" + Tag.ACK + "\0\0\0\u0010", ""));
    }

    @Override
    public void close() throws IOException {
        socket.close();
    }
}
