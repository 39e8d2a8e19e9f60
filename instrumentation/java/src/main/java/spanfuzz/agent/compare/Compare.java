package spanfuzz.agent.compare;

import static spanfuzz.agent.link.Report.Comparison.CASE_BLIND;
import static spanfuzz.agent.link.Report.Comparison.CONTAINS;
import static spanfuzz.agent.link.Report.Comparison.FLOATS;
import static spanfuzz.agent.link.Report.Comparison.INTEGERS;
import static spanfuzz.agent.link.Report.Comparison.PREFIX;
import static spanfuzz.agent.link.Report.Comparison.STRINGS;
import static spanfuzz.agent.link.Report.Comparison.SUFFIX;
import static spanfuzz.agent.link.Report.Requirement.HEADER;

/**
 * The probes that instrumented code calls before it compares.
 *
 * <p>Each is small enough to be inlined anywhere, and is then one branch on a field of the thread, which is null unless
 * the tag asked for comparisons.
 */
public final class Compare {
    /** Parts the cases of a switch, which its probe gets as one literal. */
    static final String SEPARATOR = "\0";

    private Compare() {
    }

    public static void integers(int left, int right, Comparisons into, int site) {
        if (into != null) {
            into.addEither(site, INTEGERS, left, right);
        }
    }

    /** To the JVM a boolean is 0 or 1, and a test of one is a comparison with zero. */
    public static void zero(int value, Comparisons into, int site) {
        if (into != null && value >>> 1 != 0) {
            into.add(site, INTEGERS, value, 0);
        }
    }

    public static void floats(float left, float right, Comparisons into, int site) {
        if (into != null) {
            into.addEither(site, FLOATS, left, right);
        }
    }

    /** No instruction copies two wide values, so the probe takes the right one and gives it back. */
    public static long longs(long right, long left, Comparisons into, int site) {
        if (into != null) {
            into.addEither(site, INTEGERS, left, right);
        }
        return right;
    }

    public static double doubles(double right, double left, Comparisons into, int site) {
        if (into != null) {
            into.addEither(site, FLOATS, left, right);
        }
        return right;
    }

    public static void numberCases(int value, String cases, Comparisons into, int site) {
        if (into != null) {
            addCases(into, site, INTEGERS, value, cases);
        }
    }

    public static void stringCases(Object value, String cases, Comparisons into, int site) {
        if (into != null && value instanceof String) {
            addCases(into, site, STRINGS, value, cases);
        }
    }

    public static void equal(Object left, Object right, Comparisons into, int site) {
        if (into != null) {
            Values.addEqual(into, site, left, right);
        }
    }

    public static void caseBlind(Object left, Object right, Comparisons into, int site) {
        if (into != null && Values.areText(left, right)) {
            into.addEither(site, CASE_BLIND, left, right);
        }
    }

    public static void prefix(Object text, Object pattern, Comparisons into, int site) {
        if (into != null && Values.areText(text, pattern)) {
            into.add(site, PREFIX, text, pattern);
        }
    }

    public static void suffix(Object text, Object pattern, Comparisons into, int site) {
        if (into != null && Values.areText(text, pattern)) {
            into.add(site, SUFFIX, text, pattern);
        }
    }

    public static void character(Object text, int codePoint, Comparisons into, int site) {
        if (into != null && Character.isValidCodePoint(codePoint)) {
            into.add(site, CONTAINS, String.valueOf(text), new String(Character.toChars(codePoint)));
        }
    }

    /** A search in a string, a collection, the keys of a map, or the constants of an enum class. */
    public static void search(Object whole, Object part, Comparisons into, int site) {
        if (into != null) {
            Values.addSearch(into, site, whole, part);
        }
    }

    public static void header(Object name, Comparisons into, int site) {
        if (into != null && name instanceof String && site >= 0) {
            into.require(HEADER, "", (String) name);
        }
    }

    private static void addCases(Comparisons into, int site, int kind, Object value, String cases) {
        if (into.wants(site)) {
            for (String each : cases.split(SEPARATOR, -1)) {
                into.add(site, kind, value, each);
            }
        }
    }
}
