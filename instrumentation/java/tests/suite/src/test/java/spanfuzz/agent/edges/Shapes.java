package spanfuzz.agent.edges;

/** Control flow whose edges are easy to confuse. Each method takes another path for each of 0, 1 and 2. */
public final class Shapes {
    private Shapes() {
    }

    public static int missingElse(int n) {
        int result = 0;
        if (n > 0 && n < 2) {
            result++;
        }
        return result;
    }

    public static int fallThrough(int n) {
        int result = 0;
        switch (n) {
            case 0:
                result++;
                // falls through
            case 1:
                result++;
                // falls through
            default:
                return result;
        }
    }

    public static int sparseSwitch(int n) {
        return switch (n * 1000) {
            case 0 -> 1;
            case 1000 -> 2;
            default -> 3;
        };
    }

    public static int handlers(int n) {
        try {
            synchronized (Shapes.class) {
                return new int[] {1, 0}[n] / (1 - n);
            }
        } catch (ArithmeticException zero) {
            return -1;
        } catch (IndexOutOfBoundsException outside) {
            return -2;
        }
    }

    public static int halfBuiltObjects(int n) {
        long wide = n;
        return new StringBuilder(n == 0 ? new String(wide > 0 ? "a" : "b") : n == 1 ? "cc" : "ddd").length();
    }

    public static int loop(int n) {
        int sum = 0;
        for (int round = 0; round < n; round++) {
            sum += round;
        }
        return sum;
    }
}
