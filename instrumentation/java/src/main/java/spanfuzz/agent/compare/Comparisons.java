package spanfuzz.agent.compare;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import spanfuzz.agent.link.Report;

/**
 * The distinct comparisons that a span's threads made, and what libraries required of its input, in order.
 *
 * <p>A site's number is odd if the code has the constant on the left, from where it is moved to the right. It is negative
 * in a dependency.
 */
public final class Comparisons {
    private static volatile boolean everAsked;

    private final Set<Report.Comparison> seen = new LinkedHashSet<>();
    private final Map<Integer, Integer> countsBySite = new HashMap<>();
    /** How many are the service's own, and how many are of its dependencies. Each has the whole limit. */
    private final int[] counts = new int[2];
    private final Map<String, Report.Requirement> requirements = new LinkedHashMap<>();

    public Comparisons() {
        everAsked = true;
    }

    /** Until a tag first asks, the hooks in parsers and validators do nothing. */
    public static boolean everAsked() {
        return everAsked;
    }

    public synchronized void require(int kind, CharSequence value, String expected) {
        if (value.length() <= Report.MAX_OPERAND && expected.length() <= Report.MAX_TEXT
                && requirements.size() < Report.MAX_REQUIREMENTS) {
            String key = kind + "\0" + value + "\0" + expected;
            requirements.putIfAbsent(key, new Report.Requirement(kind, value.toString(), expected));
        }
    }

    public synchronized List<Report.Requirement> drainRequirements() {
        List<Report.Requirement> drained = new ArrayList<>(requirements.values());
        requirements.clear();
        return drained;
    }

    /** What was compared since the last drain. */
    public synchronized List<Report.Comparison> drain() {
        List<Report.Comparison> drained = new ArrayList<>(seen);
        seen.clear();
        countsBySite.clear();
        Arrays.fill(counts, 0);
        return drained;
    }

    synchronized boolean wants(int site) {
        return counts[site >>> 31] < Report.MAX_COMPARISONS && countsBySite.getOrDefault(site, 0) < Report.MAX_OF_ONE_SITE;
    }

    /** Adds a test whose operands may change places. */
    void addEither(int site, int kind, Object left, Object right) {
        boolean swapped = (site & 1) == 1;
        add(site, kind, swapped ? right : left, swapped ? left : right);
    }

    /** Each operand is bytes, or one of the JDK's values, whose text is what is meant. */
    synchronized void add(int site, int kind, Object left, Object right) {
        ByteBuffer first = wants(site) ? bytes(left) : null;
        ByteBuffer second = first == null ? null : bytes(right);
        if (second != null && seen.add(new Report.Comparison(site, kind, first, second))) {
            countsBySite.merge(site, 1, Integer::sum);
            counts[site >>> 31]++;
        }
    }

    private static ByteBuffer bytes(Object operand) {
        if (operand instanceof byte[]) {
            byte[] bytes = (byte[]) operand;
            return bytes.length > Report.MAX_OPERAND ? null : ByteBuffer.wrap(bytes.clone());
        }
        if (operand instanceof CharSequence && ((CharSequence) operand).length() > Report.MAX_OPERAND) {
            return null;
        }
        return bytes(operand.toString().getBytes(StandardCharsets.UTF_8));
    }
}
