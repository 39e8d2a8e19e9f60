package quotes;

/** Evaluates an expression by recursive descent. */
final class Parser {
    private final byte[] text;
    private final int x;
    private int at;

    private Parser(byte[] text, int x) {
        this.text = text;
        this.x = x;
    }

    static int sumOfValues(byte[] text) {
        int total = 0;
        for (int x = 0; x < 20; x++) {
            Parser parser = new Parser(text, x);
            total += parser.sum();
            if (parser.at < text.length) {
                throw new IllegalArgumentException();
            }
        }
        return total;
    }

    /** Skips spaces, and returns 0 at the end. */
    private int peek() {
        for (; at < text.length; at++) {
            if (text[at] != ' ') {
                return text[at];
            }
        }
        return 0;
    }

    private int sum() {
        int value = product();
        for (int next = peek(); next == '+' || next == '-'; next = peek()) {
            at++;
            value += next == '+' ? product() : -product();
        }
        return value;
    }

    private int product() {
        int value = factor();
        while (peek() == '*') {
            at++;
            value *= factor();
        }
        return value;
    }

    private int factor() {
        int next = peek();
        if (next == 'x') {
            at++;
            return x;
        }
        if (next == '(') {
            at++;
            int value = sum();
            if (peek() != ')') {
                throw new IllegalArgumentException();
            }
            at++;
            return value;
        }
        if (next < '0' || next > '9') {
            throw new IllegalArgumentException();
        }
        int value = 0;
        for (; at < text.length && text[at] >= '0' && text[at] <= '9'; at++) {
            value = value * 10 + text[at] - '0';
        }
        return value;
    }
}
