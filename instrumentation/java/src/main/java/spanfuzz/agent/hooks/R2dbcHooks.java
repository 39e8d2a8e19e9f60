package spanfuzz.agent.hooks;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiFunction;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import spanfuzz.agent.payloads.Json;
import spanfuzz.agent.payloads.Payloads;
import spanfuzz.agent.payloads.Query;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Scope;

/**
 * Copies SQL statements, their parameters and the columns that the service reads, from R2DBC drivers that are built on
 * Reactor. A statement counts once its result has been read without an error.
 */
final class R2dbcHooks {
    private static final int MAX_PARAMETERS = 1024;
    private static final LibraryType STATEMENT = new LibraryType("r2dbc.spi.Statement");
    private static final LibraryType ROW = new LibraryType("r2dbc.spi.Row");
    private static final LibraryType PARAMETER = new LibraryType("r2dbc.spi.Parameter");
    private static final LibraryType FLUX = new LibraryType("reactor.core.publisher.Flux");
    private static final LibraryType MONO = new LibraryType("reactor.core.publisher.Mono");
    private static final Member VALUE = Member.method("getValue");
    private static final Member ON_NEXT = Member.method("doOnNext", Consumer.class);
    private static final Member ON_COMPLETE = Member.method("doOnComplete", Runnable.class);
    private static final Member ON_SUCCESS = Member.method("doOnSuccess", Consumer.class);
    private static final Member META_DATA = Member.method("getMetadata");
    private static final Member COLUMN = Member.method("getColumnMetadata", int.class);
    private static final Member NAME = Member.method("getName");

    private static final Attachments<Use> STATEMENTS = new Attachments<>(use -> { });
    private static final Attachments<Use> RESULTS = new Attachments<>(use -> { });
    /** The query whose row the service's function is reading. */
    private static final ThreadLocal<Query> READING = new ThreadLocal<>();

    /** One statement of a span that asks for payloads. */
    private static final class Use {
        private final Payloads payloads;
        private final List<String> parameters = new ArrayList<>();
        private final Query query;
        private final AtomicBoolean isReported = new AtomicBoolean();

        Use(Payloads payloads, String sql) {
            this.payloads = payloads;
            this.query = new Query(sql, parameters);
        }

        void succeed() {
            if (!isReported.getAndSet(true)) {
                query.ranFor(payloads);
            }
        }

        Object readRow(Supplier<Object> reader) {
            succeed();
            query.nextRow();
            READING.set(query);
            try {
                return reader.get();
            } finally {
                READING.remove();
            }
        }
    }

    private R2dbcHooks() {
    }

    static void declare() {
        Hooks.tap(Site.R2DBC, "createStatement/1", R2dbcHooks::create);
        Hooks.tap(Site.R2DBC, "bind/2", (statement, arguments) -> bind(statement, arguments[0], arguments[1]));
        Hooks.tap(Site.R2DBC, "bindNull/2", (statement, arguments) -> bind(statement, arguments[0], null));
        Hooks.tap(Site.R2DBC, "execute/0", (statement, arguments) -> execute(STATEMENTS.get(statement)));
        Hooks.tap(Site.R2DBC, "map/1", R2dbcHooks::map).replacing(0);
        Hooks.tap(Site.R2DBC, "getRowsUpdated/0", (result, arguments) -> awaitEnd(RESULTS.get(result)));
        Hooks.tap(Site.R2DBC, "get/2", R2dbcHooks::get);
    }

    /** Whether a class may be part of a driver. Its interfaces cannot tell, since they are not loaded yet. */
    static boolean mayImplement(String simpleName, byte[] bytes) {
        return Stream.of("Connection", "Statement", "Result", "Row").anyMatch(simpleName::endsWith)
                && new String(bytes, StandardCharsets.ISO_8859_1).contains("r2dbc/spi/");
    }

    private static Exit create(Object connection, Object[] arguments) {
        Payloads payloads = Scope.span() == null ? null : Scope.span().payloads();
        return payloads == null ? null : (statement, failure) -> {
            if (STATEMENT.has(statement) && arguments[0] instanceof String) {
                STATEMENTS.put(statement, new Use(payloads, (String) arguments[0]));
            }
            return statement;
        };
    }

    /** A parameter is given by its index from 0, or by a name such as {@code $1}. */
    private static Exit bind(Object statement, Object key, Object value) throws Throwable {
        Use use = STATEMENTS.get(statement);
        if (use == null) {
            return null;
        }
        int index = key instanceof Integer ? (Integer) key
                : key.toString().matches("\\$\\d{1,4}") ? Integer.parseInt(key.toString().substring(1)) - 1 : -1;
        if (index >= 0 && index < MAX_PARAMETERS) {
            while (use.parameters.size() <= index) {
                use.parameters.add(Json.of(null));
            }
            use.parameters.set(index, Json.of(PARAMETER.has(value) ? VALUE.of(value) : value));
        }
        return null;
    }

    private static Exit execute(Use use) {
        return use == null ? null : (results, failure) -> FLUX.has(results) || MONO.has(results)
                ? ON_NEXT.of(results, (Consumer<Object>) result -> RESULTS.put(result, use)) : results;
    }

    @SuppressWarnings("unchecked")
    private static Exit map(Object result, Object[] arguments) {
        Use use = RESULTS.get(result);
        if (use != null && arguments[0] instanceof BiFunction) {
            BiFunction<Object, Object, Object> reader = (BiFunction<Object, Object, Object>) arguments[0];
            arguments[0] = (BiFunction<Object, Object, Object>)
                    (row, metadata) -> use.readRow(() -> reader.apply(row, metadata));
            return awaitEnd(use);
        }
        // The variant that takes a Function calls the one above.
        return null;
    }

    private static Exit awaitEnd(Use use) {
        return use == null ? null : (rows, failure) -> {
            if (FLUX.has(rows)) {
                return ON_COMPLETE.of(rows, (Runnable) use::succeed);
            }
            return MONO.has(rows) ? ON_SUCCESS.of(rows, (Consumer<Object>) count -> use.succeed()) : rows;
        };
    }

    private static Exit get(Object row, Object[] arguments) {
        Query query = ROW.has(row) ? READING.get() : null;
        return query == null || !query.wantsColumn() ? null : (value, failure) -> {
            if (failure == null) {
                Object key = arguments[0];
                query.column((String) (key instanceof Integer ? NAME.of(COLUMN.of(META_DATA.of(row), key)) : key), value);
            }
            return value;
        };
    }
}
