package spanfuzz.agent.span;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import org.junit.jupiter.api.Test;
import spanfuzz.agent.edges.Hits;

class EdgeOrderTest {
    private static Hits ran(int... edges) {
        Hits hits = new Hits();
        for (int edge : edges) {
            hits.add(edge, 1);
        }
        return hits;
    }

    @Test
    void whatAnyThreadRanBeforeTheErrorComesFirst() {
        EdgeOrder order = EdgeOrder.drain(List.of(ran(1, 2, 3), ran(2, 4, 5), ran(6)), new int[] {2, 2});
        assertEquals(3, order.before);
        assertArrayEquals(new long[] {Hits.entry(1, 1), Hits.entry(2, 2), Hits.entry(4, 1), Hits.entry(3, 1),
            Hits.entry(5, 1), Hits.entry(6, 1)}, order.entries);
    }
}
