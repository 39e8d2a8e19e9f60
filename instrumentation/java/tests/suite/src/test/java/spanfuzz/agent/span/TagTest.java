package spanfuzz.agent.span;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Locale;
import java.util.Random;
import org.junit.jupiter.api.Test;

class TagTest {
    private static final Tag TAG = new Tag(0x0123456789abcdefL, 0xfedcba9876543210L, 1, 0x80);
    private static final String VALUE = "0123456789abcdeffedcba9876543210-0000000000000001-80";

    @Test
    void isFoundAnywhereInAnyHeader() {
        assertEquals(TAG, Tag.find("spanfuzz=" + VALUE));
        assertEquals(TAG, Tag.find(List.of("a=b", "c=d;e, spanfuzz = " + VALUE + " ;ttl=1,f=g")));
    }

    @Test
    void malformedMemberIsNoTag() {
        for (String header : List.of("", ",", "spanfuzz", "spanfuzz=", "xspanfuzz=" + VALUE, "a=spanfuzz=" + VALUE,
                "spanfuzz=" + VALUE + "0", "spanfuzz=" + VALUE.replace("0001-", "0000-"))) {
            assertNull(Tag.find(header), header);
        }
    }

    @Test
    void replacesItsMemberAndKeepsTheOthers() {
        assertEquals("a=b;c,d=e,spanfuzz=" + VALUE, TAG.baggage(List.of("a=b;c, spanfuzz=old", "", "d=e")));
        assertEquals("00-0123456789abcdeffedcba9876543210-0000000000000001-00", TAG.traceparent());
    }

    @Test
    void readsWhatItWritesAndOnlyThat() {
        Random random = new Random(4);
        for (int round = 0; round < 20_000; round++) {
            Tag tag = new Tag(random.nextLong(), random.nextLong(), random.nextLong() | 1, random.nextInt(256));
            StringBuilder header = new StringBuilder(tag.baggage(List.of()));
            assertEquals(tag, Tag.find(header.toString()));

            header.setCharAt(random.nextInt(header.length()), (char) random.nextInt(300));
            Tag read = Tag.find(header.toString());
            assertTrue(read == null || read.baggage(List.of()).equals(header.toString().toLowerCase(Locale.ROOT)));
        }
    }

    @Test
    void malformedAcknowledgementIsNone() {
        assertEquals(-2, Tag.parseAck(" fffffffffffffffe"));
        assertEquals(0, Tag.parseAck(null) | Tag.parseAck("12") | Tag.parseAck("-000000000000001"));
    }
}
