package spanfuzz.agent.hooks;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import spanfuzz.agent.link.Report;
import spanfuzz.agent.payloads.Json;
import spanfuzz.agent.payloads.Payloads;
import spanfuzz.agent.payloads.Query;
import spanfuzz.agent.span.Attachments;
import spanfuzz.agent.span.Scope;
import spanfuzz.agent.span.Span;

/**
 * Copies SQL statements, their parameters and the columns that the service reads, from any JDBC driver.
 *
 * <p>The hooks only watch: they wrap nothing, and read no value that the service does not. Pools and drivers call one
 * another through the same interfaces, so only a thread's outermost call counts.
 */
final class JdbcHooks {
    private static final int MAX_PARAMETERS = 1024;
    private static final List<String> TYPES = Arrays.asList("String", "NString", "Boolean", "Byte", "Short", "Int", "Long",
            "Float", "Double", "BigDecimal", "Bytes", "Date", "Time", "Timestamp", "Object");
    private static final LibraryType STATEMENT = new LibraryType("java.sql.Statement");
    private static final LibraryType RESULT_SET = new LibraryType("java.sql.ResultSet");

    private static final Member FIND_COLUMN = Member.method("findColumn", String.class);
    private static final Member META_DATA = Member.method("getMetaData");
    private static final Member LABEL = Member.method("getColumnLabel", int.class);
    private static final Member WAS_NULL = Member.method("wasNull");

    /** Kept for every statement, since one that is cached may run for a tagged request much later. */
    private static final Attachments<String> PREPARED = new Attachments<>(sql -> { });
    private static final Attachments<Use> USES = new Attachments<>(use -> { });
    private static final Attachments<Query> RESULTS = new Attachments<>(query -> { });
    private static final ThreadLocal<Outermost> OUTERMOST = new ThreadLocal<>();

    /** What one span has done with one statement. */
    private static final class Use {
        private final Payloads payloads;
        private final List<String> parameters = new ArrayList<>();
        private final List<Query> batch = new ArrayList<>();
        private Query last;

        Use(Payloads payloads) {
            this.payloads = payloads;
        }
    }

    /** A call in progress, with the query whose result set it may return. */
    private static final class Outermost {
        private final Query query;

        Outermost(Query query) {
            this.query = query;
        }
    }

    private JdbcHooks() {
    }

    static void declare() {
        for (String prepare : Arrays.asList("prepareStatement", "prepareCall")) {
            Hooks.around(Site.JDBC, prepare, JdbcHooks::prepare);
        }
        for (String type : TYPES) {
            Hooks.tap(Site.JDBC, "set" + type,
                    (statement, arguments) -> arguments.length < 2 ? null : set(statement, arguments[0], arguments[1]));
            Hooks.tap(Site.JDBC, "get" + type, JdbcHooks::get);
        }
        Hooks.tap(Site.JDBC, "setNull/2", (statement, arguments) -> set(statement, arguments[0], null));
        for (String execute : Arrays.asList("execute", "executeQuery", "executeUpdate", "executeLargeUpdate")) {
            Hooks.tap(Site.JDBC, execute, JdbcHooks::execute);
        }
        Hooks.tap(Site.JDBC, "addBatch", JdbcHooks::addBatch);
        Hooks.tap(Site.JDBC, "clearBatch", (statement, arguments) -> endBatch(statement, false));
        Hooks.tap(Site.JDBC, "executeBatch", (statement, arguments) -> endBatch(statement, true));
        Hooks.tap(Site.JDBC, "executeLargeBatch", (statement, arguments) -> endBatch(statement, true));
        Hooks.tap(Site.JDBC, "getResultSet", JdbcHooks::resultSet);
        Hooks.tap(Site.JDBC, "getGeneratedKeys", JdbcHooks::resultSet);
        Hooks.tap(Site.JDBC, "next/0", JdbcHooks::next);

        // Whether a query finds a row is a part of every report.
        for (String execute : Arrays.asList("execute", "executeQuery")) {
            Hooks.before(Site.JDBC, execute, JdbcHooks::beginQuery);
        }
        Hooks.tap(Site.JDBC, "next/0", JdbcHooks::awaitFirstRow).when(() -> true);
    }

    private static void beginQuery(Object statement, Object[] arguments) {
        if (Scope.span() != null) {
            Object sql = arguments.length > 0 ? arguments[0] : PREPARED.get(statement);
            if (sql instanceof String) {
                Scope.span().foundRows().begin((String) sql);
            }
        }
    }

    private static Exit awaitFirstRow(Object rows, Object[] arguments) {
        Span span = Scope.span();
        // A driver may have result classes of its own, below the result set.
        return span == null || !span.foundRows().isPending() || !RESULT_SET.has(rows) ? null : (hasRow, failure) -> {
            span.foundRows().end(Boolean.TRUE.equals(hasRow));
            return hasRow;
        };
    }

    /** Whether a class may be part of a driver or a pool. Its interfaces cannot tell, since they are not loaded yet. */
    static boolean mayImplement(String simpleName, byte[] bytes) {
        return (simpleName.contains("Statement") || simpleName.contains("Result") || simpleName.contains("Connection"))
                && new String(bytes, StandardCharsets.ISO_8859_1).contains("java/sql/SQLException");
    }

    private static Exit prepare(Object connection, Object[] arguments) {
        return (statement, failure) -> {
            if (STATEMENT.has(statement) && arguments.length > 0 && arguments[0] instanceof String) {
                PREPARED.put(statement, (String) arguments[0]);
            }
            return statement;
        };
    }

    private static Exit set(Object statement, Object index, Object value) {
        Use use = useOf(statement);
        int place = index instanceof Integer ? (Integer) index : 0;
        if (use == null || place < 1 || place > MAX_PARAMETERS) {
            return null;
        }
        while (use.parameters.size() < place) {
            use.parameters.add(Json.of(null));
        }
        use.parameters.set(place - 1, Json.of(value));
        return outermost(null, result -> { });
    }

    private static Exit execute(Object statement, Object[] arguments) {
        Use use = useOf(statement);
        Query query = use == null ? null : queryOf(statement, use, arguments);
        if (query == null) {
            return inner();
        }
        use.last = query;
        return outermost(query, result -> query.ranFor(use.payloads));
    }

    private static Exit addBatch(Object statement, Object[] arguments) {
        Use use = useOf(statement);
        Query query = use == null ? null : queryOf(statement, use, arguments);
        return query == null ? null : outermost(null, result -> {
            if (use.batch.size() < Report.MAX_PAYLOADS) {
                use.batch.add(query);
            }
        });
    }

    private static Exit endBatch(Object statement, boolean runs) {
        Use use = useOf(statement);
        if (use == null) {
            return null;
        }
        List<Query> batch = runs ? new ArrayList<>(use.batch) : Collections.emptyList();
        use.batch.clear();
        use.last = null;
        return outermost(null, result -> batch.forEach(query -> query.ranFor(use.payloads)));
    }

    private static Exit resultSet(Object statement, Object[] arguments) {
        Use use = useOf(statement);
        return use == null ? inner() : outermost(use.last, result -> { });
    }

    private static Exit next(Object rows, Object[] arguments) {
        Query query = queryBehind(rows);
        return query == null ? null : outermost(null, more -> {
            if (Boolean.TRUE.equals(more)) {
                query.nextRow();
            }
        });
    }

    private static Exit get(Object rows, Object[] arguments) {
        Query query = queryBehind(rows);
        return query == null || arguments.length == 0 ? null : outermost(null, value -> {
            if (query.wantsColumn()) {
                Object index = arguments[0] instanceof String ? FIND_COLUMN.of(rows, arguments[0]) : arguments[0];
                query.column((String) LABEL.of(META_DATA.of(rows), index), (boolean) WAS_NULL.of(rows) ? null : value);
            }
        });
    }

    /** The statement's use by the thread's span, or null if this call is not to be copied. */
    private static Use useOf(Object statement) {
        Payloads payloads = Scope.span() == null ? null : Scope.span().payloads();
        if (payloads == null || OUTERMOST.get() != null || !STATEMENT.has(statement)) {
            return null;
        }
        Use use = USES.get(statement);
        if (use == null || use.payloads != payloads) {
            use = new Use(payloads);
            USES.put(statement, use);
        }
        return use;
    }

    private static Query queryOf(Object statement, Use use, Object[] arguments) {
        if (arguments.length > 0) {
            return arguments[0] instanceof String ? new Query((String) arguments[0], Collections.emptyList()) : null;
        }
        String sql = PREPARED.get(statement);
        return sql == null ? null : new Query(sql, new ArrayList<>(use.parameters));
    }

    /** A driver may use a result set again, so its query holds only for a span that asks. */
    private static Query queryBehind(Object rows) {
        boolean asked = Scope.span() != null && Scope.span().payloads() != null;
        return asked && OUTERMOST.get() == null ? RESULTS.get(rows) : null;
    }

    @FunctionalInterface
    private interface Success {
        void take(Object result) throws Throwable;
    }

    private static Exit outermost(Query query, Success success) {
        OUTERMOST.set(new Outermost(query));
        return (result, failure) -> {
            try {
                if (failure == null) {
                    noteRows(result, query);
                    success.take(result);
                }
            } finally {
                OUTERMOST.remove();
            }
            return result;
        };
    }

    /** A pool may hide the driver's result set behind a proxy that has no hooks, so every layer's is noted. */
    private static Exit inner() {
        Outermost outermost = OUTERMOST.get();
        return outermost == null ? null : (result, failure) -> {
            noteRows(result, outermost.query);
            return result;
        };
    }

    private static void noteRows(Object result, Query query) {
        if (query != null && RESULT_SET.has(result)) {
            RESULTS.put(result, query);
        }
    }
}
