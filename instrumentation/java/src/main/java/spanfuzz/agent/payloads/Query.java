package spanfuzz.agent.payloads;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import spanfuzz.agent.link.Report;

/** One run of an SQL statement: its parameters, and the columns that the service then reads, row by row. */
public final class Query implements Payloads.Source {
    private static final String JSON = "application/json";

    private final String sql;
    private final List<String> parameters;
    private final List<Map<String, String>> rows = new ArrayList<>();
    private Map<String, String> row;

    /** Takes each parameter as JSON. */
    public Query(String sql, List<String> parameters) {
        this.sql = sql;
        this.parameters = parameters;
    }

    /** A statement that failed stored nothing, so only one that ran is reported. */
    public void ranFor(Payloads payloads) {
        payloads.add(this);
    }

    public synchronized void nextRow() {
        row = rows.size() < Report.MAX_ROWS ? new LinkedHashMap<>() : null;
        if (row != null) {
            rows.add(row);
        }
    }

    public synchronized boolean wantsColumn() {
        return row != null;
    }

    public synchronized void column(String name, Object value) {
        if (row != null) {
            row.put(name, Json.of(name) + ":" + Json.of(value));
        }
    }

    @Override
    public boolean hasEnded() {
        return true;
    }

    @Override
    public synchronized Report.Payload payload() {
        List<String> objects = rows.stream().map(each -> "{" + String.join(",", each.values()) + "}")
                .collect(Collectors.toList());
        return new Report.Payload(0, false, "sql", sql,
                JSON, Json.list(parameters, Report.MAX_BODY), JSON, Json.list(objects, Report.MAX_BODY));
    }
}
