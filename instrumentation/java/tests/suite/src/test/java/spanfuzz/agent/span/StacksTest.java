package spanfuzz.agent.span;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import spanfuzz.agent.link.Report;

class StacksTest {
    private static Throwable thrown(String message, Throwable cause, String owner, int depth) {
        Throwable exception = new Exception(message, cause);
        exception.setStackTrace(IntStream.range(0, depth)
                .mapToObj(line -> new StackTraceElement(owner, "call", "Library.java", line + 1))
                .toArray(StackTraceElement[]::new));
        return exception;
    }

    @Test
    void everyCauseFitsWithItsTopFrameWhateverItsMessageHolds() {
        Random random = new Random(19);
        List<String> pieces =
                List.of("é", "text ", "\n\tat a.Forged.frame(Forged.java:1)", "\nCaused by: forged", "\r", "😀");
        for (int round = 0; round < 200; round++) {
            int causes = 1 + random.nextInt(32);
            Throwable exception = null;
            for (int at = 0; at < causes; at++) {
                StringBuilder message = new StringBuilder();
                random.ints(random.nextInt(1 << random.nextInt(10)), 0, pieces.size()).mapToObj(pieces::get)
                        .forEach(message::append);
                exception = thrown(message.toString(), exception, "library.Layer" + at, 1 + random.nextInt(300));
            }
            String stack = Stacks.format(exception, Report.MAX_STACK);
            String summary = Stacks.summary(exception, Report.MAX_TEXT);
            assertTrue(stack.getBytes(StandardCharsets.UTF_8).length <= Report.MAX_STACK);
            assertTrue(summary.getBytes(StandardCharsets.UTF_8).length <= Report.MAX_TEXT);
            assertEquals(causes, summary.lines().filter(line -> line.contains("java.lang.Exception")).count());
            assertEquals(causes - 1, stack.lines().filter(line -> line.startsWith("Caused by: ")).count());
            assertEquals(causes, stack.lines().filter(line -> line.matches("\tat .*:1\\)")).count(), stack);
        }
    }

    @Test
    void aChainThatIsTooLongKeepsItsRootAndOneThatLoopsEnds() {
        Throwable root = new Exception("root");
        Throwable exception = root;
        for (int at = 0; at < 100; at++) {
            exception = thrown("wrapper", exception, "library.Layer", 3);
        }
        root.initCause(exception);
        assertTrue(Stacks.summary(exception, Report.MAX_TEXT).endsWith("Caused by: java.lang.Exception: root"));
    }
}
