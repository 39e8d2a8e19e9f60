package spanfuzz.agent.edges;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

class HitsTest {
    @Test
    void countsLikeAnOrderedMap() {
        Random random = new Random(5);
        for (int round = 0; round < 200; round++) {
            Hits hits = new Hits();
            Map<Integer, Integer> model = new LinkedHashMap<>();
            for (int drain = 0; drain < 3; drain++) {
                int spread = 1 << random.nextInt(27);
                for (int left = random.nextInt(2000); left > 0; left--) {
                    int index = random.nextInt(spread);
                    hits.count(index);
                    model.merge(index, 1, Integer::sum);
                }
                assertArrayEquals(model.entrySet().stream().filter(edge -> edge.getValue() > 0)
                        .mapToLong(edge -> Hits.entry(edge.getKey(), edge.getValue())).toArray(), hits.drain());
                model.replaceAll((index, count) -> 0);
            }
        }
    }

    @Test
    void edgeIsSaturatedFromItsLimitUntilTheNextDrain() {
        Hits hits = new Hits();
        for (int drain = 0; drain < 2; drain++) {
            int counted = 0;
            for (; hits.saturated()[300 & Hits.SATURATED_MASK] != 300; counted++) {
                hits.count(300);
            }
            assertArrayEquals(new long[] {Hits.entry(300, 255)}, hits.drain(), counted + " hits");
        }
    }

    @Test
    void countNeverOverflowsIntoTheIndex() {
        Hits hits = new Hits();
        hits.add(7, Integer.MAX_VALUE);
        hits.add(7, Integer.MAX_VALUE);
        assertArrayEquals(new long[] {Hits.entry(7, Integer.MAX_VALUE)}, hits.drain());
    }
}
