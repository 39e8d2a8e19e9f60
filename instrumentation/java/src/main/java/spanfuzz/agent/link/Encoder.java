package spanfuzz.agent.link;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;

/** A growing run of bytes, written in the protocol's notation. */
final class Encoder {
    private byte[] bytes;
    private int size;

    Encoder(int capacity) {
        bytes = new byte[capacity];
    }

    Encoder u8(int value) {
        reserve(1);
        bytes[size++] = (byte) value;
        return this;
    }

    Encoder u64(long value) {
        reserve(Long.BYTES);
        put(size, value, Long.BYTES);
        size += Long.BYTES;
        return this;
    }

    Encoder uint(long value) {
        long rest = value;
        for (; rest >>> 7 != 0; rest >>>= 7) {
            u8((int) rest | 0x80);
        }
        return u8((int) rest);
    }

    /** Text, cut between characters to fit the limit in bytes. */
    Encoder text(String value, int limit) {
        byte[] utf8 = value.substring(0, Math.min(value.length(), limit)).getBytes(StandardCharsets.UTF_8);
        int length = Math.min(utf8.length, limit);
        while (length < utf8.length && (utf8[length] & 0xc0) == 0x80) {
            length--;
        }
        return uint(length).raw(utf8, length);
    }

    /** Text that need not be UTF-8. */
    Encoder text(byte[] value) {
        return uint(value.length).raw(value, value.length);
    }

    Encoder texts(List<String> values, int limit) {
        uint(values.size());
        values.forEach(value -> text(value, limit));
        return this;
    }

    Encoder uints(List<Integer> values) {
        uint(values.size());
        values.forEach(this::uint);
        return this;
    }

    Encoder raw(byte[] source, int length) {
        reserve(length);
        System.arraycopy(source, 0, bytes, size, length);
        size += length;
        return this;
    }

    Encoder append(Encoder other) {
        return raw(other.bytes, other.size);
    }

    /** Opens a frame, and returns the mark that {@link #endFrame} needs. */
    int beginFrame(int type) {
        reserve(Integer.BYTES);
        size += Integer.BYTES;
        u8(type);
        return size - 1;
    }

    void endFrame(int mark) {
        put(mark - Integer.BYTES, size - mark, Integer.BYTES);
    }

    int size() {
        return size;
    }

    void clear() {
        size = 0;
    }

    ByteBuffer view() {
        return ByteBuffer.wrap(bytes, 0, size);
    }

    private void put(int position, long value, int width) {
        for (int at = 0; at < width; at++) {
            bytes[position + at] = (byte) (value >>> 8 * (width - 1 - at));
        }
    }

    private void reserve(int more) {
        if (size + more > bytes.length) {
            bytes = Arrays.copyOf(bytes, Math.max(size + more, 2 * bytes.length));
        }
    }
}
