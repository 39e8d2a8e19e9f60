package spanfuzz.agent.edges;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.DayOfWeek;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.logging.Logger;

/** Code that compares its input in every way. Each method takes a string, so that one test can call them all. */
public final class Guards {
    static final String HEADER = "X-Tenant";
    private static final Set<String> SIZES = Set.of("small");
    private static final List<String> PLANS = Arrays.asList("basic", "gold");
    private static final Map<String, Integer> RATES = new TreeMap<>(Map.of("EUR", 19, "GBP", 20));
    private static final Map<String, String> ZONES =
            new TreeMap<>(Map.ofEntries(Map.entry("eu", "a"), Map.entry("us", "b")));
    private static final Set<String> ROLES = new HashSet<>();

    static {
        ROLES.add("admin");
        ROLES.add("guest");
    }

    enum Suit {
        HEARTS("h"), CLUBS("c");

        Suit(String letter) {
        }
    }

    private Guards() {
    }

    public static boolean integers(String input) {
        int n = Integer.parseInt(input);
        return n == 48879 || 77777 < n || n + 1L == 1L << 40 || -9L > n || n < 0 || Integer.compare(n, 12) == 0;
    }

    public static boolean fractions(String input) {
        return Float.parseFloat(input) > 7.1f || 9.25 == Double.parseDouble(input)
                || new BigDecimal(input).compareTo(new BigDecimal("99.90")) > 0;
    }

    public static boolean boxes(String input) {
        return Long.valueOf(404).equals(Long.valueOf(input)) || Objects.equals(Integer.valueOf(input), 505);
    }

    public static int numberSwitches(String input) {
        int n = Integer.parseInt(input);
        int dense = switch (n) {
            case 10, 11, 13 -> 1;
            default -> 0;
        };
        return dense + switch (n) {
            case -1000, 1000 -> 1;
            default -> 0;
        };
    }

    /** Two of the cases share a hash code. */
    public static int stringSwitch(String input) {
        return switch (input) {
            case "Aa" -> 1;
            case "BB" -> 2;
            case "north" -> 3;
            default -> 0;
        };
    }

    public static boolean strings(String input) {
        return "open the door".equals(input) || input.contentEquals(new StringBuilder("built")) || input.compareTo("zz") > 0
                || input.equalsIgnoreCase("Blind") || input.startsWith("pre") || input.endsWith("post")
                || input.contains("in") || input.indexOf("at") >= 0 || input.indexOf('@') > 0
                || Arrays.equals(input.getBytes(StandardCharsets.UTF_8), new byte[] {'P', 'K'});
    }

    public static boolean collections(String input) {
        return SIZES.contains(input) || PLANS.contains(input) || RATES.get(input) != null
                || ZONES.getOrDefault(input, "").isEmpty() && Map.of(input, 1).containsKey("debug");
    }

    public static boolean enums(String input) {
        return Suit.valueOf(input) == Suit.HEARTS;
    }

    public static Object jdkEnum(String input) {
        return DayOfWeek.valueOf(input);
    }

    public static int loop(String input) {
        int sum = 0;
        for (int round = 1; round < 1000; round++) {
            sum += input.equals("again") || input.repeat(300).equals("long") ? 1 : 0;
        }
        return sum;
    }

    public static String chatter(String input) {
        Logger.getLogger("guards").fine("checking");
        if (input.isEmpty()) {
            throw new IllegalArgumentException("empty");
        }
        return String.join("", "this is a sentence", "(Ljava/lang/String;)V", "com.acme.shop.Order", "total: %d");
    }
}
