package spanfuzz.agent.hooks;

import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** An {@code instanceof} for a library's types. They are named by the ends of their names, in case they were moved. */
final class LibraryType extends ClassValue<Boolean> {
    private final List<String> names;

    LibraryType(String... names) {
        this.names = Arrays.asList(names);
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
