package spanfuzz.agent.edges;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import spanfuzz.agent.Fuzzer;
import spanfuzz.agent.link.Listener;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;
import spanfuzz.agent.span.Tag;

/** What the agent tells of rewritten code's comparisons and constants. */
class GuardsTest {
    private static Listener listener;
    private static Fuzzer fuzzer;
    private static Class<?> guards;

    @BeforeAll
    static void subscribe() throws IOException, ClassNotFoundException {
        listener = new Listener("127.0.0.1:0", "guards", "", "", null);
        listener.start();
        fuzzer = new Fuzzer(Integer.parseInt(listener.address().split(":")[1]));
        guards = new Rewriting(Guards.class.getProtectionDomain().getCodeSource().getLocation())
                .loadClass(Guards.class.getName());
    }

    @AfterAll
    static void close() throws IOException {
        fuzzer.close();
        listener.close();
    }

    private static List<String> run(String method, String input, int flags) throws Exception {
        Object expected = Guards.class.getMethod(method, String.class).invoke(null, input);
        Tag tag = fuzzer.newTag(flags);
        Span span = Span.open(tag);
        Scope scope = Scope.enter(span);
        try {
            assertEquals(expected, guards.getMethod(method, String.class).invoke(null, input));
        } finally {
            scope.leave();
            span.endHandler();
        }
        return fuzzer.report(tag).comparisons();
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', value = {
        "integers       | 7     | 1 7 48879, 1 7 77777, 1 8 1099511627776, 1 7 -9, 1 7 0, 1 7 12",
        "fractions      | 0.1   | 7 0.1 7.1, 7 0.1 9.25, 7 0.1 99.90",
        "boxes          | 7     | 1 7 404, 1 7 505",
        "numberSwitches | 7     | 1 7 10, 1 7 11, 1 7 13, 1 7 -1000, 1 7 1000",
        "stringSwitch   | x     | 2 x BB, 2 x Aa, 2 x north",
        "stringSwitch   | north | 2 north BB, 2 north Aa, 2 north north",
        "strings        | x     | 2 x open the door, 2 x built, 2 x zz, 6 x Blind, 3 x pre, 4 x post, 5 x in, 5 x at,"
                + " 5 x @, 2 x PK",
        "collections    | x     | 2 x small, 2 x basic, 2 x gold, 2 x EUR, 2 x GBP, 2 x eu, 2 x us, 2 x debug",
        "enums          | CLUBS | 2 CLUBS HEARTS, 2 CLUBS CLUBS, 2 CLUBS HEARTS"})
    void operandsAreReportedOnlyWhenAsked(String method, String input, String expected) throws Exception {
        assertEquals(expected, String.join(", ", run(method, input, Tag.COMPARISONS)));
        assertEquals(List.of(), run(method, input, Tag.PAYLOADS));
    }

    @Test
    void enumOfTheJdkIsReportedByItsCaller() throws Exception {
        assertTrue(run("jdkEnum", "MONDAY", Tag.COMPARISONS).contains("2 MONDAY FRIDAY"));
    }

    @Test
    void siteIsLimitedAndRepeatsAndLongOperandsAreLeftOut() throws Exception {
        List<String> comparisons = run("loop", "x", Tag.COMPARISONS);
        assertEquals(List.of("2 x again"), comparisons.stream().filter(each -> each.startsWith("2")).toList());
        assertEquals(1 + Report.MAX_OF_ONE_SITE, comparisons.size());
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', value = {
        "Base | [version] [integer]",
        "Bean | [due_at, rush, ] [time, boolean, spanfuzz/agent/edges/Forms$Base]",
        "Line | [name, price, sizes, parts] [text, real, [integer, {[spanfuzz/agent/edges/Forms$Line]",
        "Made | [what, tags] [, [text]"})
    void fieldsThatADecoderFillsAreDescribed(String name, String expected) throws Exception {
        guards.getClassLoader().loadClass(Forms.class.getName() + "$" + name);
        assertEquals(expected, fuzzer.describe(1).records().get("spanfuzz/agent/edges/Forms$" + name));
    }

    @Test
    void constantsAndSetsAreDescribedOnce() throws Exception {
        run("enums", "CLUBS", 0);
        fuzzer.describe(1);
        Fuzzer.Described described = fuzzer.describe(1);
        List<String> constants = described.constants().get("spanfuzz/agent/edges/Guards.java");
        assertEquals(Set.copyOf(constants).size(), constants.size());
        for (String wanted : List.of("X-Tenant", "48879", "1099511627776", "-1000", "north", "open the door", "CLUBS")) {
            assertTrue(constants.contains(wanted), wanted);
        }
        for (String unwanted : List.of("checking", "empty", "this is a sentence", "(Ljava/lang/String;)V",
                "com.acme.shop.Order", "total: %d", String.valueOf("north".hashCode()))) {
            assertFalse(constants.contains(unwanted), unwanted);
        }
        for (String set : List.of("HEARTS CLUBS", "h c", "BB Aa north", "basic gold", "EUR GBP", "eu us", "admin guest")) {
            assertEquals(1, Collections.frequency(described.sets(), List.of(set.split(" "))), set);
        }
    }
}
