package spanfuzz.agent.hooks;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import spanfuzz.agent.payloads.Body;
import spanfuzz.agent.span.Tag;

/** Reads and writes grpc-java's metadata, statuses and messages, for its server and client hooks. */
final class Grpc {
    /** HTTP's status for each of gRPC's codes. */
    private static final int[] STATUSES = {
        200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 405, 500, 503, 500, 401,
    };
    private static final Member CODE = Member.method("getCode");
    private static final Member VALUE = Member.method("value");
    private static final Member CAUSE = Member.method("getCause");
    private static final Member BYTES = Member.method("toByteArray");
    private static final LibraryType PROTOBUF = new LibraryType("protobuf.MessageLite");

    private static final ClassValue<Access> ACCESS = new ClassValue<Access>() {
        @Override
        protected Access computeValue(Class<?> metadata) {
            try {
                return Access.to(metadata);
            } catch (ReflectiveOperationException missing) {
                throw new IllegalStateException(metadata + " is of an unknown version", missing);
            }
        }
    };

    /** Metadata is reached by keys, which are objects of the library's own. */
    private static final class Access {
        private final Map<String, Object> keys;
        private final Method getAll;
        private final Method put;
        private final Method discardAll;

        Access(Map<String, Object> keys, Method getAll, Method put, Method discardAll) {
            this.keys = keys;
            this.getAll = getAll;
            this.put = put;
            this.discardAll = discardAll;
        }

        static Access to(Class<?> metadata) throws ReflectiveOperationException {
            Class<?> key = Class.forName(metadata.getName() + "$Key", true, metadata.getClassLoader());
            Field ascii = metadata.getField("ASCII_STRING_MARSHALLER");
            Map<String, Object> keys = new HashMap<>();
            for (String name : Arrays.asList(Tag.BAGGAGE, Tag.TRACEPARENT, Tag.ACK)) {
                keys.put(name, key.getMethod("of", String.class, ascii.getType()).invoke(null, name, ascii.get(null)));
            }
            return new Access(keys, metadata.getMethod("getAll", key), metadata.getMethod("put", key, Object.class),
                    metadata.getMethod("discardAll", key));
        }
    }

    private Grpc() {
    }

    static Iterable<?> values(Object metadata, String name) throws ReflectiveOperationException {
        Access access = ACCESS.get(metadata.getClass());
        Object values = access.getAll.invoke(metadata, access.keys.get(name));
        return values == null ? Collections.emptyList() : (Iterable<?>) values;
    }

    /** Replaces all values of that name by one, or by none if it is null. */
    static void set(Object metadata, String name, String value) throws ReflectiveOperationException {
        Access access = ACCESS.get(metadata.getClass());
        access.discardAll.invoke(metadata, access.keys.get(name));
        if (value != null) {
            access.put.invoke(metadata, access.keys.get(name), value);
        }
    }

    static int httpStatus(Object status) throws Throwable {
        int code = (int) VALUE.of(CODE.of(status));
        return code < STATUSES.length ? STATUSES[code] : 500;
    }

    /** The exception behind a status that was made in this process, or null. */
    static Throwable cause(Object status) throws Throwable {
        return (Throwable) CAUSE.of(status);
    }

    /** Copies the first message of a stream, since two in a row would read as one. */
    static void copy(Object message, Body body) throws Throwable {
        if (PROTOBUF.has(message) && !body.hasType()) {
            body.type("application/x-protobuf");
            body.add(ByteBuffer.wrap((byte[]) BYTES.of(message)));
        }
    }
}
