package spanfuzz.agent.edges;

import java.util.HashMap;
import java.util.Map;

/** Names the edges of one function, which are told apart by line, and then by their order in that line. */
final class Function {
    private final String file;
    private final String name;
    private final Map<Integer, Integer> edgesByLine = new HashMap<>();

    Function(String file, String name) {
        this.file = file;
        this.name = name;
    }

    /** The index of the next edge that leads to the line. */
    int nextEdge(int line, boolean implicit) {
        int ordinal = edgesByLine.getOrDefault(line, 0);
        edgesByLine.put(line, ordinal + 1);
        return Edges.index(new Edges.Key(file, name, line, 0, ordinal), implicit);
    }
}
