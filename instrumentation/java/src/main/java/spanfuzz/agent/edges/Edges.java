package spanfuzz.agent.edges;

import java.util.ArrayList;
import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** The edges of this process. One key has one index, however many class loaders load its class. */
public final class Edges {
    private static final int MAX_EDGES = 1 << 26;

    private static final List<Key> KEYS = new ArrayList<>();
    private static final Map<Key, Integer> INDICES = new HashMap<>();
    private static final BitSet IMPLICIT = new BitSet();
    private static final Set<String> CLASSES = ConcurrentHashMap.newKeySet();
    private static final AtomicInteger SKIPPED = new AtomicInteger();

    /** An edge's name in every process of one build. Class files have no columns. */
    public static final class Key {
        public final String file;
        public final String function;
        public final int line;
        public final int column;
        public final int ordinal;

        public Key(String file, String function, int line, int column, int ordinal) {
            this.file = file;
            this.function = function;
            this.line = line;
            this.column = column;
            this.ordinal = ordinal;
        }

        @Override
        public boolean equals(Object object) {
            Key other = object instanceof Key ? (Key) object : null;
            return other != null && line == other.line && column == other.column
                    && ordinal == other.ordinal && function.equals(other.function) && file.equals(other.file);
        }

        @Override
        public int hashCode() {
            return ((file.hashCode() * 31 + function.hashCode()) * 31 + line) * 8191 + ordinal;
        }
    }

    private Edges() {
    }

    /** An implicit edge has no block of its own, like a missing {@code else}. */
    public static synchronized int index(Key key, boolean implicit) {
        Integer index = INDICES.get(key);
        if (index == null) {
            if (KEYS.size() == MAX_EDGES) {
                throw new IllegalStateException("no edge index is left");
            }
            index = KEYS.size();
            KEYS.add(key);
            INDICES.put(key, index);
            IMPLICIT.set(index, implicit);
        }
        return index;
    }

    public static synchronized Key key(int index) {
        return KEYS.get(index);
    }

    public static synchronized boolean isImplicit(int index) {
        return IMPLICIT.get(index);
    }

    public static synchronized int count() {
        return KEYS.size();
    }

    /** The file that keys and logs give for a class: its package as a path, then its source file. */
    public static String file(String className, String sourceFile) {
        String path = className.replace('.', '/');
        return sourceFile == null ? path + ".class" : path.substring(0, path.lastIndexOf('/') + 1) + sourceFile;
    }

    static void addClass(String name) {
        CLASSES.add(name);
    }

    /** Whether the class was chosen for instrumentation. */
    public static boolean covers(String className) {
        return CLASSES.contains(className);
    }

    /** Counts a class that runs, wholly or in part, as it was. */
    public static void skip() {
        SKIPPED.incrementAndGet();
    }

    public static int skipped() {
        return SKIPPED.get();
    }
}
