package spanfuzz.agent.span;

import java.util.StringJoiner;

/** The {@code spanfuzz} member of a {@code baggage} header. The prefix and the serial make the trace ID. */
public final class Tag {
    public static final String BAGGAGE = "baggage";
    public static final String TRACEPARENT = "traceparent";
    public static final String ACK = "spanfuzz-ack";
    public static final int COMPARISONS = 0x01;
    public static final int PAYLOADS = 0x02;

    private static final String NAME = "spanfuzz";
    private static final int ID = 16;
    private static final int CALL_AT = 2 * ID + 1;
    private static final int FLAGS_AT = CALL_AT + ID + 1;
    private static final int LENGTH = FLAGS_AT + 2;

    public final long prefix;
    public final long serial;
    public final long call;
    public final int flags;

    public Tag(long prefix, long serial, long call, int flags) {
        this.prefix = prefix;
        this.serial = serial;
        this.call = call;
        this.flags = flags;
    }

    @Override
    public boolean equals(Object other) {
        return other instanceof Tag && ids().equals(((Tag) other).ids()) && flags == ((Tag) other).flags;
    }

    @Override
    public int hashCode() {
        return Long.hashCode(serial ^ call);
    }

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
        String ack = header == null ? "" : header.trim();
        try {
            return ack.length() == ID ? parseHex(ack, 0, ID) : 0;
        } catch (IllegalArgumentException malformed) {
            return 0;
        }
    }

    static String hex(long id) {
        String digits = Long.toHexString(id);
        return "0000000000000000".substring(digits.length()) + digits;
    }

    Tag withCall(long id) {
        return new Tag(prefix, serial, id, flags);
    }

    /** One baggage header, with the other members of the given ones and then this tag. */
    public String baggage(Iterable<?> headers) {
        StringJoiner members = new StringJoiner(",");
        for (Object header : headers) {
            for (String member : header.toString().split(",")) {
                if (!member.trim().isEmpty() && valueIfOurs(member) == null) {
                    members.add(member.trim());
                }
            }
        }
        return members.add(NAME + "=" + ids() + "-" + hex(flags).substring(ID - 2)).toString();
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
        if (equals < 0 || !member.substring(0, equals).trim().equals(NAME)) {
            return null;
        }
        int properties = member.indexOf(';', equals);
        return member.substring(equals + 1, properties < 0 ? member.length() : properties).trim();
    }

    private static Tag parse(String value) {
        if (value.length() != LENGTH || value.charAt(CALL_AT - 1) != '-' || value.charAt(FLAGS_AT - 1) != '-') {
            return null;
        }
        try {
            Tag tag = new Tag(id(value, 0), id(value, ID), id(value, CALL_AT),
                    (int) parseHex(value, FLAGS_AT, LENGTH));
            return tag.call == 0 ? null : tag;
        } catch (IllegalArgumentException malformed) {
            return null;
        }
    }

    private static long id(String value, int start) {
        return parseHex(value, start, start + ID);
    }

    /** Unlike the JDK's parsers, it takes no sign and only ASCII digits. */
    private static long parseHex(String text, int start, int end) {
        long value = 0;
        for (int at = start; at < end; at++) {
            int digit = text.charAt(at) < 0x80 ? Character.digit(text.charAt(at), 16) : -1;
            if (digit < 0) {
                throw new NumberFormatException(text);
            }
            value = value << 4 | digit;
        }
        return value;
    }
}
