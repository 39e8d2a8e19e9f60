package spanfuzz.agent.edges;

import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/** Classes that a decoder fills, in each of the usual ways. */
final class Forms {
    private Forms() {
    }

    static class Base {
        private static int made;
        private long version;
        private Object lock;

        void setVersion(long value) {
            version = value;
        }
    }

    static final class Bean extends Base {
        @JsonProperty("due_at")
        private Instant due;
        private boolean rush;

        boolean isRush() {
            return rush;
        }
    }

    record Line(String name, Optional<Double> price, int[] sizes, Map<String, List<? extends Line>> parts) {
    }

    static final class Made {
        private final String derived;

        <T extends Comparable<T>> Made(@JsonProperty("what") T what, @JsonProperty("tags") List<String> tags) {
            derived = what + tags.toString();
        }

        String getDerived() {
            return derived;
        }
    }
}

@Retention(RetentionPolicy.RUNTIME)
@interface JsonProperty {
    String value();
}
