package spanfuzz.agent.payloads;

import java.nio.charset.StandardCharsets;
import java.time.temporal.Temporal;
import java.util.Arrays;
import java.util.Base64;
import java.util.Date;
import java.util.List;
import java.util.StringJoiner;
import java.util.UUID;
import java.util.regex.Pattern;

/** Writes the values of SQL as JSON. */
public final class Json {
    private static final int MAX_TEXT = 1024;
    private static final Pattern NUMBER = Pattern.compile("-?(0|[1-9]\\d*)(\\.\\d+)?([eE][-+]?\\d+)?");

    private Json() {
    }

    /** A stream or a large object could be spoilt by reading it, so any value that is not plain is null. */
    public static String of(Object value) {
        if (value instanceof Number || value instanceof Boolean) {
            String text = value.toString();
            return value instanceof Boolean || NUMBER.matcher(text).matches() ? text : quote(text);
        }
        if (value instanceof byte[]) {
            byte[] bytes = (byte[]) value;
            return quote(Base64.getEncoder().encodeToString(Arrays.copyOf(bytes, Math.min(bytes.length, MAX_TEXT))));
        }
        boolean plain = value instanceof String || value instanceof Character || value instanceof UUID
                || value instanceof Temporal || value instanceof Date;
        return plain ? quote(value.toString()) : "null";
    }

    /** A list of as many of the items as fit, so that it is still JSON. */
    static byte[] list(List<String> items, int limit) {
        StringJoiner list = new StringJoiner(",", "[", "]");
        int size = 1;
        for (String item : items) {
            size += item.getBytes(StandardCharsets.UTF_8).length + 1;
            if (size <= limit) {
                list.add(item);
            }
        }
        return list.toString().getBytes(StandardCharsets.UTF_8);
    }

    private static String quote(String text) {
        StringBuilder quoted = new StringBuilder("\"");
        text.codePoints().limit(MAX_TEXT).forEach(point -> {
            if (point < ' ') {
                quoted.append(String.format("\\u%04x", point));
            } else {
                quoted.append(point == '"' || point == '\\' ? "\\" : "").appendCodePoint(point);
            }
        });
        return quoted.append('"').toString();
    }
}
