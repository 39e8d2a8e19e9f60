package spanfuzz.agent.constants;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The literals, sets, records and routes of the classes loaded so far. All only grow, so a link keeps a place in each. */
public final class Constants {
    static final int MAX_BYTES = 64;
    private static final int MAX_OF_ONE_FILE = 1024;
    private static final int MAX_MEMBERS = 256;

    private static final List<OfFile> FILES = new ArrayList<>();
    private static final List<EnumSet> SETS = new ArrayList<>();
    private static final List<Decoded> RECORDS = new ArrayList<>();
    private static final List<Route> ROUTES = new ArrayList<>();
    private static final Set<String> KNOWN_RECORDS = new HashSet<>();
    private static final Map<String, Set<Object>> KNOWN_BY_FILE = new HashMap<>();
    private static final Set<List<String>> KNOWN_SETS = new HashSet<>();

    /** What one class adds to the literals of its file. */
    public static final class OfFile {
        public final String file;
        public final List<String> strings;
        public final List<String> integers;

        public OfFile(String file, List<String> strings, List<String> integers) {
            this.file = file;
            this.strings = strings;
            this.integers = integers;
        }
    }

    public static final class EnumSet {
        public final String name;
        public final List<String> members;

        public EnumSet(String name, List<String> members) {
            this.name = name;
            this.members = members;
        }
    }

    /** A class that a request may be decoded into. */
    public static final class Decoded {
        public final String name;
        public final List<String> fields;
        public final List<String> types;

        public Decoded(String name, List<String> fields, List<String> types) {
            this.name = name;
            this.fields = fields;
            this.types = types;
        }
    }

    public static final class Route {
        public final String group;
        public final String operation;
        public final List<String> query;
        /** The type of the body, or "". */
        public final String body;

        public Route(String group, String operation, List<String> query, String body) {
            this.group = group;
            this.operation = operation;
            this.query = query;
            this.body = body;
        }
    }

    private Constants() {
    }

    /** The literals at that place in the order of loading, or null past the last. */
    public static synchronized OfFile file(int place) {
        return place < FILES.size() ? FILES.get(place) : null;
    }

    public static synchronized EnumSet set(int place) {
        return place < SETS.size() ? SETS.get(place) : null;
    }

    public static synchronized Decoded record(int place) {
        return place < RECORDS.size() ? RECORDS.get(place) : null;
    }

    public static synchronized Route route(int place) {
        return place < ROUTES.size() ? ROUTES.get(place) : null;
    }

    static synchronized void addRoute(Route route) {
        ROUTES.add(route);
    }

    /** Each literal is a string or a long. */
    static synchronized void addLiterals(String file, Collection<Object> literals) {
        KNOWN_BY_FILE.putIfAbsent(file, new HashSet<>());
        Set<Object> known = KNOWN_BY_FILE.get(file);
        OfFile fresh = new OfFile(file, new ArrayList<>(), new ArrayList<>());
        for (Object literal : literals) {
            if (known.size() < MAX_OF_ONE_FILE && fits(literal.toString()) && known.add(literal)) {
                (literal instanceof String ? fresh.strings : fresh.integers).add(literal.toString());
            }
        }
        if (!fresh.strings.isEmpty() || !fresh.integers.isEmpty()) {
            FILES.add(fresh);
        }
    }

    static synchronized void addSet(String name, Collection<String> words) {
        List<String> members = new ArrayList<>();
        for (String word : new LinkedHashSet<>(words)) {
            if (word != null && fits(word) && members.size() < MAX_MEMBERS) {
                members.add(word);
            }
        }
        if (members.size() > 1 && KNOWN_SETS.add(members)) {
            SETS.add(new EnumSet(name, members));
        }
    }

    static synchronized void addRecord(String name, Map<String, String> types) {
        Decoded record = new Decoded(name, new ArrayList<>(), new ArrayList<>());
        for (Map.Entry<String, String> field : types.entrySet()) {
            if ((field.getKey().isEmpty() || fits(field.getKey())) && record.fields.size() < MAX_MEMBERS) {
                record.fields.add(field.getKey());
                record.types.add(field.getValue());
            }
        }
        if (!record.fields.isEmpty() && KNOWN_RECORDS.add(name)) {
            RECORDS.add(record);
        }
    }

    private static boolean fits(String text) {
        return !text.isEmpty() && text.length() <= MAX_BYTES && text.getBytes(StandardCharsets.UTF_8).length <= MAX_BYTES;
    }
}
