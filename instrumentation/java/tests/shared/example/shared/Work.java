package example.shared;

/** Pieces of work that tests recognise by their edges. */
public final class Work {
    private Work() {
    }

    public static String run(String name) {
        return name.equals("red") ? red() : name.equals("green") ? green() : name.equals("throw") ? fail() : blue();
    }

    static String red() {
        return "red";
    }

    static String green() {
        return "green";
    }

    static String blue() {
        return "blue";
    }

    static String fail() {
        throw new IllegalStateException("planted");
    }
}
