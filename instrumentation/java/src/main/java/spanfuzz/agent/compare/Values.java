package spanfuzz.agent.compare;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.time.temporal.Temporal;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import spanfuzz.agent.link.Report;

/** Reads the objects that a program compares. Only the JDK's are read, since the methods of others may do anything. */
final class Values {
    private static final int NONE = 0;
    /** A longer number is no operand, and takes long to print. */
    private static final int MAX_BITS = 800;
    private static final int SAMPLE = 16;
    private static final int MAX_SKIPPED = 4096;

    private Values() {
    }

    static boolean areText(Object left, Object right) {
        return isText(left) && isText(right);
    }

    static void addEqual(Comparisons into, int site, Object left, Object right) {
        int kind = kind(left);
        if (kind != NONE && kind == kind(right)) {
            into.addEither(site, kind, named(left), named(right));
        }
    }

    static void addSearch(Comparisons into, int site, Object whole, Object part) {
        if (areText(whole, part)) {
            into.add(site, Report.Comparison.CONTAINS, whole, part);
        } else if (kind(part) != NONE && (isFromJdk(whole) || whole instanceof Object[]) && into.wants(site)) {
            for (Object member : members(whole, part)) {
                addEqual(into, site, part, member);
            }
        }
    }

    /** All the members of a small collection, and a sample of a large one, which starts elsewhere for each sought value. */
    private static Object[] members(Object whole, Object sought) {
        try {
            if (whole instanceof Class && ((Class<?>) whole).isEnum()) {
                return Objects.requireNonNull(((Class<?>) whole).getEnumConstants());
            }
            Object keys = whole instanceof Map ? ((Map<?, ?>) whole).keySet()
                    : whole instanceof Object[] ? Arrays.asList((Object[]) whole) : whole;
            Collection<?> all = keys instanceof Collection ? (Collection<?>) keys : Collections.emptyList();
            if (all.size() <= Report.MAX_OF_ONE_SITE) {
                return all.toArray();
            }
            int start = Math.floorMod(sought.hashCode(), Math.min(all.size() - SAMPLE, MAX_SKIPPED));
            return all.stream().skip(start).limit(SAMPLE).toArray();
        } catch (RuntimeException changedMeanwhile) {
            return new Object[0];
        }
    }

    private static int kind(Object value) {
        if (isText(value) || value instanceof Enum || value instanceof byte[] || value instanceof Character
                || value instanceof UUID || value instanceof Temporal && isFromJdk(value)) {
            return Report.Comparison.STRINGS;
        }
        if (!(value instanceof Number) || !isFromJdk(value)) {
            return NONE;
        }
        if (value instanceof Integer || value instanceof Long || value instanceof Short || value instanceof Byte
                || value instanceof BigInteger && ((BigInteger) value).bitLength() <= MAX_BITS) {
            return Report.Comparison.INTEGERS;
        }
        boolean fraction = value instanceof Double || value instanceof Float
                || value instanceof BigDecimal && ((BigDecimal) value).unscaledValue().bitLength() <= MAX_BITS;
        return fraction ? Report.Comparison.FLOATS : NONE;
    }

    private static Object named(Object value) {
        return value instanceof Enum ? ((Enum<?>) value).name() : value;
    }

    private static boolean isText(Object value) {
        return value instanceof String || value instanceof StringBuilder;
    }

    private static boolean isFromJdk(Object value) {
        return value != null && value.getClass().getClassLoader() == null;
    }
}
