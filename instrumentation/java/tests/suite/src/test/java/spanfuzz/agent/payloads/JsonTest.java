package spanfuzz.agent.payloads;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.StringReader;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class JsonTest {
    @Test
    void valuesKeepTheirTypes() {
        Stream<Object> values = Stream.of(-7L, 1e300, Double.NaN, true, new byte[] {1}, LocalDate.of(2020, 1, 2),
                "\\\n", new StringReader("unread"));
        assertEquals("-7 1.0E300 \"NaN\" true \"AQ==\" \"2020-01-02\" \"\\\\\\u000a\" null",
                values.map(Json::of).collect(Collectors.joining(" ")));
    }

    @Test
    void listOfAnyTextIsJsonWithinItsLimit() {
        Random random = new Random(6);
        String string = "\"([^\"\\\\\\x00-\\x1f]|\\\\[\"\\\\]|\\\\u00\\p{XDigit}{2})*\"";
        for (int round = 0; round < 500; round++) {
            List<String> items = Stream.generate(() -> Json.of(new String(random.ints(6, 0, 200).toArray(), 0, 6)))
                    .limit(random.nextInt(6)).toList();
            int limit = 2 + random.nextInt(80);
            byte[] list = Json.list(items, limit);
            assertTrue(list.length <= limit);
            assertTrue(new String(list, StandardCharsets.UTF_8).matches("\\[(" + string + "(," + string + ")*)?]"));
        }
    }
}
