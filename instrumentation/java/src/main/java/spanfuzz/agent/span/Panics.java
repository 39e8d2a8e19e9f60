package spanfuzz.agent.span;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.Collectors;
import spanfuzz.agent.link.Report;

/**
 * A span's uncaught exceptions, and the runtime errors that the service caught. One that passes several hooks, wrapped
 * or not, is reported once.
 */
public final class Panics {
    private final List<Suspect> suspects = new ArrayList<>();
    private final List<Suspect> handled = new ArrayList<>(0);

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

    static final class Suspect {
        final Throwable root;
        final Report.Panic panic;
        final When when;

        Suspect(Throwable root, Report.Panic panic, When when) {
            this.root = root;
            this.panic = panic;
            this.when = when;
        }
    }

    Panics() {
    }

    static Suspect describe(Throwable exception, When when) {
        Scope outside = Scope.enter(Span.UNTAGGED);
        try {
            List<Throwable> chain = Stacks.chain(exception);
            Report.Panic panic =
                    new Report.Panic(Stacks.summary(exception, Report.MAX_TEXT), Stacks.format(exception, Report.MAX_STACK));
            return new Suspect(chain.get(chain.size() - 1), panic, when);
        } finally {
            outside.leave();
        }
    }

    /** The runtime error in the exception's chain, or null. */
    static Throwable runtimeError(Throwable exception) {
        Scope outside = Scope.enter(Span.UNTAGGED);
        try {
            return RuntimeErrors.find(exception);
        } finally {
            outside.leave();
        }
    }

    boolean wantsHandled(Throwable error) {
        return handled.size() < Report.MAX_PANICS && handled.stream().noneMatch(known -> known.root == error);
    }

    /** A loop may raise one error many times. */
    void addHandled(Suspect error) {
        if (wantsHandled(error.root) && handled.stream().noneMatch(known -> known.panic.stack.equals(error.panic.stack))) {
            handled.add(error);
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

    /** Comes before {@link #drain}, and leaves out the errors that became panics after all. */
    List<Report.Panic> drainHandled() {
        if (handled.isEmpty()) {
            return Collections.emptyList();
        }
        handled.removeIf(error -> suspects.stream().anyMatch(suspect -> suspect.root == error.root));
        List<Report.Panic> errors = handled.stream().map(suspect -> suspect.panic).collect(Collectors.toList());
        handled.clear();
        return errors;
    }

    List<Report.Panic> drain() {
        if (suspects.isEmpty()) {
            return Collections.emptyList();
        }
        List<Report.Panic> panics = suspects.stream().map(suspect -> suspect.panic).collect(Collectors.toList());
        suspects.clear();
        return panics;
    }
}
