package spanfuzz.agent.span;

import java.util.ArrayList;
import java.util.List;
import spanfuzz.agent.link.Report;

/** The queries of one span that have returned a row. */
public final class FoundRows {
    private List<Long> digests = new ArrayList<>();
    /** The latest statement, until its first row is asked for. */
    private volatile String pending;

    public void begin(String sql) {
        pending = sql;
    }

    public boolean isPending() {
        return pending != null;
    }

    public void end(boolean hasRow) {
        String sql = pending;
        pending = null;
        if (hasRow && sql != null) {
            add(sql);
        }
    }

    public synchronized void add(String sql) {
        Long digest = digest(sql);
        if (digests.size() < Report.MAX_FOUND_ROWS && !digests.contains(digest)) {
            digests.add(digest);
        }
    }

    synchronized List<Long> drain() {
        List<Long> drained = digests;
        digests = new ArrayList<>();
        return drained;
    }

    /** Takes only the letters outside quoted literals, so it is the same whatever the values are. */
    public static long digest(String sql) {
        long digest = 0xcbf29ce484222325L;
        boolean isQuoted = false;
        for (int at = 0; at < sql.length(); at++) {
            int letter = sql.charAt(at) | 0x20;
            if (sql.charAt(at) == '\'') {
                isQuoted = !isQuoted;
            } else if (!isQuoted && letter >= 'a' && letter <= 'z') {
                digest = (digest ^ letter) * 0x100000001b3L;
            }
        }
        return digest;
    }
}
