package example.libraries;

/** Pieces of work that tests recognise by their edges. */
final class Work {
    private Work() {
    }

    static Runnable named(String name) {
        return switch (name) {
            case "red" -> Work::red;
            case "green" -> Work::green;
            case "throw" -> Work::fail;
            case "divide" -> Work::divide;
            default -> Work::blue;
        };
    }

    static void red() {
    }

    static void green() {
    }

    static void blue() {
    }

    static void errorPage() {
    }

    static int divide() {
        return 1 / "".length();
    }

    static void fail() {
        throw new IllegalStateException("planted");
    }
}
