package spanfuzz.agent.span;

import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.List;
import spanfuzz.agent.link.Report;

/** A span's uncaught exceptions. One that passes several hooks, wrapped or not, is reported once. */
public final class Panics {
    private static final int MAX_CAUSES = 32;

    private final List<Suspect> suspects = new ArrayList<>();

    /** When an exception counts as a panic. Frameworks also use exceptions to refuse a request. */
    public enum When {
        ALWAYS,
        /** It reached the server, which may still make it a 4xx answer. */
        UNLESS_REFUSED,
        /** It reached a framework's exception handlers, which may make it any answer. */
        IF_SERVER_ERROR;

        boolean holds(int status) {
            return this == ALWAYS || status >= 500 || this == UNLESS_REFUSED && status < 400;
        }
    }

    record Suspect(Throwable root, Report.Panic panic, When when) {
    }

    Panics() {
    }

    static Suspect describe(Throwable exception, When when) {
        Scope outside = Scope.enter(null);
        try {
            Throwable root = exception;
            for (int depth = 0; depth < MAX_CAUSES && root.getCause() != null; depth++) {
                root = root.getCause();
            }
            StringWriter stack = new StringWriter();
            exception.printStackTrace(new PrintWriter(stack));
            stack.getBuffer().setLength(Math.min(stack.getBuffer().length(), Report.MAX_STACK));
            return new Suspect(root, new Report.Panic(exception.toString(), stack.toString()), when);
        } finally {
            outside.leave();
        }
    }

    void add(Suspect suspect) {
        for (int at = 0; at < suspects.size(); at++) {
            Suspect known = suspects.get(at);
            if (known.root == suspect.root) {
                When stricter = known.when.compareTo(suspect.when) < 0 ? known.when : suspect.when;
                suspects.set(at, new Suspect(known.root, known.panic, stricter));
                return;
            }
        }
        if (suspects.size() < Report.MAX_PANICS) {
            suspects.add(suspect);
        }
    }

    /** Forgets the exceptions that the span's answer shows to be refusals. */
    void judge(int status) {
        if (!suspects.isEmpty()) {
            suspects.removeIf(suspect -> !suspect.when.holds(status));
        }
    }

    List<Report.Panic> drain() {
        if (suspects.isEmpty()) {
            return List.of();
        }
        List<Report.Panic> panics = suspects.stream().map(Suspect::panic).toList();
        suspects.clear();
        return panics;
    }
}
