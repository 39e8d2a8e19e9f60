package spanfuzz.agent.span;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import spanfuzz.agent.edges.Edges;

/**
 * Writes stacks as the JDK prints them, but abridged, so that a framework's frames never push out a cause.
 *
 * <p>Each exception of a chain keeps its top frames, the application's frames, and the frames that those called.
 * Limits are in bytes of UTF-8. Reading an exception runs the service's code, so callers hold no lock.
 */
public final class Stacks {
    private static final int MAX_CAUSES = 32;
    private static final int TOP_FRAMES = 8;
    /** Room for a line like {@code ... 1024 more}. */
    private static final int GAP_BYTES = 20;
    private static final String CAUSED_BY = "Caused by: ";
    private static final Pattern LINE_BREAK = Pattern.compile("\\R");

    private Stacks() {
    }

    /** The calling thread's frames, without the agent's. */
    public static List<StackTraceElement> here() {
        return framesOf(new Throwable());
    }

    /** The exception and its causes, outermost first. Of a very long chain, the middle is left out. */
    static List<Throwable> chain(Throwable exception) {
        List<Throwable> chain = new ArrayList<>();
        Set<Throwable> seen = Collections.newSetFromMap(new IdentityHashMap<>());
        // The bound is for a `getCause` that makes a new exception each time.
        for (Throwable next = exception; next != null && seen.size() < 1024 && seen.add(next); next = next.getCause()) {
            if (chain.size() == MAX_CAUSES) {
                chain.remove(MAX_CAUSES / 2);
            }
            chain.add(next);
        }
        return chain;
    }

    /** One line for the exception, and one for each cause. */
    public static String summary(Throwable exception, int limit) {
        List<Throwable> chain = chain(exception);
        List<String> lines = new ArrayList<>();
        int room = limit;
        for (int at = 0; at < chain.size(); at++) {
            lines.add(heading(chain, at, room / (chain.size() - at) - 1));
            room -= size(lines.get(at)) + 1;
        }
        return String.join("\n", lines);
    }

    /** The root cause gets most of the room, and starts early enough to survive if the text is cut again. */
    public static String format(Throwable exception, int limit) {
        List<Throwable> chain = chain(exception);
        int share = Math.max(limit / 4 / Math.max(chain.size() - 1, 1), limit / (MAX_CAUSES + 8));
        StringBuilder text = new StringBuilder();
        List<StackTraceElement> enclosing = Collections.emptyList();
        int left = limit;
        for (int at = 0; at < chain.size(); at++) {
            int room = at == chain.size() - 1 ? left : share;
            List<StackTraceElement> frames = framesOf(chain.get(at));
            String heading = heading(chain, at, Math.min(room / 3, 1024)) + "\n";
            String part = heading + abridge(frames, frames.size() - inCommon(frames, enclosing), room - size(heading));
            text.append(part);
            left -= size(part);
            enclosing = frames;
        }
        return text.toString();
    }

    public static String format(List<StackTraceElement> frames, int limit) {
        return abridge(frames, frames.size(), limit);
    }

    /** Cuts a text between characters. */
    public static String cut(String text, int limit) {
        byte[] bytes = text.substring(0, Math.min(text.length(), limit)).getBytes(StandardCharsets.UTF_8);
        int length = Math.min(bytes.length, limit);
        while (length < bytes.length && (bytes[length] & 0xc0) == 0x80) {
            length--;
        }
        return new String(bytes, 0, length, StandardCharsets.UTF_8);
    }

    /** Writes some of the first {@code own} frames. Top frames that are not the application's get a third of the room. */
    private static String abridge(List<StackTraceElement> frames, int own, int limit) {
        StringBuilder text = new StringBuilder();
        int used = GAP_BYTES;
        int next = 0;
        for (int at = 0; at < own; at++) {
            boolean isWanted = at == 0 || isApplication(frames, at) || isApplication(frames, at + 1);
            if (isWanted || at < TOP_FRAMES && used < limit / 3) {
                String line = gap(at - next) + "\tat " + frames.get(at) + "\n";
                if (used + size(line) > limit) {
                    break;
                }
                text.append(line);
                used += size(line);
                next = at + 1;
            }
        }
        return text + gap(frames.size() - next);
    }

    private static boolean isApplication(List<StackTraceElement> frames, int at) {
        return at < frames.size() && Edges.covers(frames.get(at).getClassName());
    }

    private static String gap(int frames) {
        return frames == 0 ? "" : "\t... " + frames + " more\n";
    }

    private static int inCommon(List<StackTraceElement> frames, List<StackTraceElement> enclosing) {
        int count = 0;
        while (count < Math.min(frames.size() - 1, enclosing.size())
                && frames.get(frames.size() - 1 - count).equals(enclosing.get(enclosing.size() - 1 - count))) {
            count++;
        }
        return count;
    }

    /** It is one line, since a message may quote the request, which must not pass for a frame or a cause. */
    private static String heading(List<Throwable> chain, int at, int limit) {
        return LINE_BREAK.matcher(cut((at == 0 ? "" : CAUSED_BY) + chain.get(at), limit)).replaceAll(" ");
    }

    private static List<StackTraceElement> framesOf(Throwable exception) {
        return Arrays.stream(exception.getStackTrace()).filter(frame -> !frame.getClassName().startsWith("spanfuzz.agent."))
                .collect(Collectors.toList());
    }

    private static int size(String text) {
        return text.getBytes(StandardCharsets.UTF_8).length;
    }
}
