package spanfuzz.agent.hooks;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

class BoltHeaderTest {
    @Test
    void valueIsFoundAmongOthersAndInNoCutHeader() {
        Random random = new Random(4);
        for (int round = 0; round < 200; round++) {
            String value = "é" + random.nextLong();
            byte[] other = BoltHeader.with(null, "k".repeat(random.nextInt(9)), "baggage");
            byte[] header = BoltHeader.with(other, "baggage", value);
            assertEquals(List.of(value), BoltHeader.values(header, "baggage"));
            assertEquals(List.of(), BoltHeader.values(Arrays.copyOf(header, random.nextInt(header.length)), "baggage"));
        }
    }

    @Test
    void noiseHoldsNoValue() {
        Random random = new Random(5);
        for (int round = 0; round < 5000; round++) {
            byte[] header = new byte[random.nextInt(24)];
            for (int at = 0; at < header.length; at++) {
                header[at] = (byte) (random.nextInt(3) == 0 ? random.nextInt(12) - 3 : 0);
            }
            assertEquals(List.of(), BoltHeader.values(header, "baggage"));
        }
    }
}
