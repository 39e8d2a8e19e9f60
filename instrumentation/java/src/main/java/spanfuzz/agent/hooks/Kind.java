package spanfuzz.agent.hooks;

import java.util.List;
import java.util.stream.Stream;

/** Whether a class is, or derives from, one of a library's types, which are named by the ends of their names. */
final class Kind extends ClassValue<Boolean> {
    private final List<String> names;

    Kind(String... names) {
        this.names = List.of(names);
    }

    boolean has(Object object) {
        return object != null && get(object.getClass());
    }

    @Override
    protected Boolean computeValue(Class<?> type) {
        return names.stream().anyMatch(type.getName()::endsWith)
                || type.getSuperclass() != null && get(type.getSuperclass())
                || Stream.of(type.getInterfaces()).anyMatch(this::get);
    }
}
