package spanfuzz.agent.span;

import java.util.HexFormat;
import java.util.StringJoiner;

/** The {@code spanfuzz} member of a {@code baggage} header. The prefix and the serial make the trace ID. */
public record Tag(long prefix, long serial, long call, int flags) {
    public static final String BAGGAGE = "baggage";
    public static final String TRACEPARENT = "traceparent";
    public static final String ACK = "spanfuzz-ack";
    public static final int COMPARISONS = 0x01;
    public static final int PAYLOADS = 0x02;

    private static final String NAME = "spanfuzz";
    private static final HexFormat HEX = HexFormat.of();
    private static final int ID = 16;
    private static final int CALL_AT = 2 * ID + 1;
    private static final int FLAGS_AT = CALL_AT + ID + 1;
    private static final int LENGTH = FLAGS_AT + 2;

    /** The first well-formed tag in the values of a request's baggage headers, or null. */
    public static Tag find(Iterable<?> headers) {
        for (Object header : headers) {
            Tag tag = find(header.toString());
            if (tag != null) {
                return tag;
            }
        }
        return null;
    }

    public static Tag find(String header) {
        Tag tag = null;
        for (int start = 0; tag == null && start < header.length();) {
            int comma = header.indexOf(',', start);
            int end = comma < 0 ? header.length() : comma;
            String value = valueIfOurs(header.substring(start, end));
            tag = value == null ? null : parse(value);
            start = end + 1;
        }
        return tag;
    }

    /** The span that an acknowledgement names, or 0 if it is null or malformed. */
    static long parseAck(String header) {
        String ack = header == null ? "" : header.strip();
        try {
            return ack.length() == ID ? HexFormat.fromHexDigitsToLong(ack) : 0;
        } catch (IllegalArgumentException malformed) {
            return 0;
        }
    }

    static String hex(long id) {
        return HEX.toHexDigits(id);
    }

    Tag withCall(long id) {
        return new Tag(prefix, serial, id, flags);
    }

    /** One baggage header, with the other members of the given ones and then this tag. */
    public String baggage(Iterable<?> headers) {
        StringJoiner members = new StringJoiner(",");
        for (Object header : headers) {
            for (String member : header.toString().split(",")) {
                if (!member.isBlank() && valueIfOurs(member) == null) {
                    members.add(member.strip());
                }
            }
        }
        return members.add(NAME + "=" + ids() + "-" + HEX.toHexDigits((byte) flags)).toString();
    }

    public String traceparent() {
        return "00-" + ids() + "-00";
    }

    private String ids() {
        return hex(prefix) + hex(serial) + "-" + hex(call);
    }

    /** A member is {@code name=value}, with optional spaces, and properties after a semicolon. */
    private static String valueIfOurs(String member) {
        int equals = member.indexOf('=');
        if (equals < 0 || !member.substring(0, equals).strip().equals(NAME)) {
            return null;
        }
        int properties = member.indexOf(';', equals);
        return member.substring(equals + 1, properties < 0 ? member.length() : properties).strip();
    }

    private static Tag parse(String value) {
        if (value.length() != LENGTH || value.charAt(CALL_AT - 1) != '-' || value.charAt(FLAGS_AT - 1) != '-') {
            return null;
        }
        try {
            Tag tag = new Tag(id(value, 0), id(value, ID), id(value, CALL_AT),
                    HexFormat.fromHexDigits(value, FLAGS_AT, LENGTH));
            return tag.call == 0 ? null : tag;
        } catch (IllegalArgumentException malformed) {
            return null;
        }
    }

    private static long id(String value, int start) {
        return HexFormat.fromHexDigitsToLong(value, start, start + ID);
    }
}
