package example.protocols;

/** Pieces of work that tests recognise by their edges. */
final class Work {
    private Work() {
    }

    static String run(String name) {
        return switch (name) {
            case "red" -> red();
            case "green" -> green();
            case "throw" -> fail();
            default -> blue();
        };
    }

    static String red() {
        return "RED";
    }

    static String green() {
        return "GREEN";
    }

    static String blue() {
        return "BLUE";
    }

    static String fail() {
        throw new IllegalStateException("planted");
    }
}
