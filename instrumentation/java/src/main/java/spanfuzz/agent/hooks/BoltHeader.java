package spanfuzz.agent.hooks;

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** A Bolt command's header as SOFARPC writes it: keys and values by turns, each after its length, with -1 for null. */
final class BoltHeader {
    private BoltHeader() {
    }

    /** The values of a key. A header that is null, or of another format, has none. */
    static List<String> values(byte[] header, String key) {
        List<String> texts = new ArrayList<>();
        ByteBuffer input = ByteBuffer.wrap(header == null ? new byte[0] : header);
        while (input.hasRemaining()) {
            int length = input.remaining() < Integer.BYTES ? Integer.MAX_VALUE : Math.max(input.getInt(), 0);
            if (length > input.remaining()) {
                return Collections.emptyList();
            }
            texts.add(new String(header, input.position(), length, StandardCharsets.UTF_8));
            input.position(input.position() + length);
        }
        List<String> values = new ArrayList<>();
        for (int at = 0; at + 1 < texts.size(); at += 2) {
            if (texts.get(at).equals(key)) {
                values.add(texts.get(at + 1));
            }
        }
        return values;
    }

    static byte[] with(byte[] header, String key, String value) {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        if (header != null) {
            out.write(header, 0, header.length);
        }
        for (String text : Arrays.asList(key, value)) {
            byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
            out.write(ByteBuffer.allocate(Integer.BYTES).putInt(bytes.length).array(), 0, Integer.BYTES);
            out.write(bytes, 0, bytes.length);
        }
        return out.toByteArray();
    }
}
