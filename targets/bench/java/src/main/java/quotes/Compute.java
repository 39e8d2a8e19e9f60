package quotes;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** The CPU-bound routes, which handlers.py describes. */
final class Compute extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final int MAX_BODY = 64 << 10;
    private static final int MAX_WAIT_MILLIS = 60_000;
    /** A longer line would keep {@link #editDistance} busy for seconds. */
    private static final int MAX_LINE = 4096;

    @Override
    protected void doPost(HttpServletRequest request, HttpServletResponse response) throws IOException {
        byte[] body = request.getInputStream().readNBytes(MAX_BODY);
        String text = new String(body, StandardCharsets.ISO_8859_1);
        try {
            int result = switch (request.getServletPath()) {
                case "/parse" -> Parser.sumOfValues(body);
                case "/sort" -> sortedChecksum(Integer.parseUnsignedInt(text));
                case "/distance" -> editDistance(text.split("\n", 2));
                default -> sleep(Integer.parseInt(text));
            };
            response.getWriter().print(Integer.toUnsignedString(result));
        } catch (IllegalArgumentException | InterruptedException invalid) {
            response.setStatus(HttpServletResponse.SC_BAD_REQUEST);
        }
    }

    private static int sleep(int millis) throws InterruptedException {
        Thread.sleep(Math.min(millis, MAX_WAIT_MILLIS));
        return millis;
    }

    private static int sortedChecksum(int first) {
        int seed = first;
        int[] numbers = new int[20_000];
        for (int at = 0; at < numbers.length; at++) {
            seed = seed * 1664525 + 1013904223;
            numbers[at] = seed >>> 8;
        }
        quicksort(numbers, 0, numbers.length - 1);
        int checksum = 0;
        for (int at = 0; at < numbers.length; at++) {
            checksum += at * numbers[at];
        }
        return checksum;
    }

    private static void quicksort(int[] numbers, int first, int last) {
        if (first >= last) {
            return;
        }
        int pivot = numbers[(first + last) >>> 1];
        int low = first;
        int high = last;
        while (low <= high) {
            while (numbers[low] < pivot) {
                low++;
            }
            while (numbers[high] > pivot) {
                high--;
            }
            if (low <= high) {
                int moved = numbers[low];
                numbers[low++] = numbers[high];
                numbers[high--] = moved;
            }
        }
        quicksort(numbers, first, high);
        quicksort(numbers, low, last);
    }

    private static int editDistance(String[] lines) {
        if (lines.length < 2 || Math.max(lines[0].length(), lines[1].length()) > MAX_LINE) {
            throw new IllegalArgumentException();
        }
        char[] first = lines[0].toCharArray();
        char[] second = lines[1].toCharArray();
        int[] above = new int[second.length + 1];
        int[] row = new int[second.length + 1];
        for (int j = 0; j < above.length; j++) {
            above[j] = j;
        }
        for (int i = 0; i < first.length; i++) {
            row[0] = i + 1;
            for (int j = 0; j < second.length; j++) {
                int best = above[j];
                if (first[i] != second[j]) {
                    best++;
                }
                if (above[j + 1] + 1 < best) {
                    best = above[j + 1] + 1;
                }
                if (row[j] + 1 < best) {
                    best = row[j] + 1;
                }
                row[j + 1] = best;
            }
            int[] done = row;
            row = above;
            above = done;
        }
        return above[second.length];
    }
}
