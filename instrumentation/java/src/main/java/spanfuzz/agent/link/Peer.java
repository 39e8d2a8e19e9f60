package spanfuzz.agent.link;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Who is at the other end of a loopback connection. Without a token, only the service's own user and root may be. */
final class Peer {
    static final String FOREIGN = "without SPANFUZZ_TOKEN, it accepts only the service's own user and root";
    static final String UNKNOWN =
            "without SPANFUZZ_TOKEN, it must know which user is connecting, and this system does not tell";

    /** A user namespace shows every user from outside it as this one. */
    private static final String OVERFLOW_USER = "65534";
    /** The kernel may skip a row while other sockets open and close. */
    private static final int TABLE_READS = 3;
    /** A dialer's IPv6 socket may be connected to an IPv4 address. */
    private static final String[] TABLES = {"/proc/self/net/tcp", "/proc/self/net/tcp6"};
    private static final Pattern EFFECTIVE_USER = Pattern.compile("\nUid:\\s+\\d+\\s+(\\d+)");
    private static final Pattern SPACES = Pattern.compile(" +");

    private Peer() {
    }

    /** Why the dialer may not subscribe, or null. */
    static String check(SocketAddress peer, SocketAddress own) {
        for (int attempt = 0; attempt < TABLE_READS * TABLES.length; attempt++) {
            String owner = socketOwner(TABLES[attempt % TABLES.length], peer, own);
            if (owner != null) {
                Matcher self = EFFECTIVE_USER.matcher(read("/proc/self/status"));
                return checkOwner(owner, self.find() ? self.group(1) : "", read("/proc/self/uid_map"));
            }
        }
        return UNKNOWN;
    }

    private static String checkOwner(String owner, String self, String userMap) {
        if (!owner.equals("0") && !owner.equals(self)) {
            return FOREIGN;
        }
        return owner.equals(OVERFLOW_USER) && !userMap.isEmpty() && !userMap.contains("4294967295") ? UNKNOWN : null;
    }

    /** The user of the connected socket that has these two ends, or null. */
    private static String socketOwner(String table, SocketAddress from, SocketAddress to) {
        try (BufferedReader rows = Files.newBufferedReader(Paths.get(table), StandardCharsets.ISO_8859_1)) {
            for (String line = rows.readLine(); line != null; line = rows.readLine()) {
                String[] row = SPACES.split(line.trim());
                // A socket that its process has closed has no inode, and is shown as root's.
                boolean isOpen = row.length > 9 && row[3].equals("01") && !row[9].equals("0");
                if (isOpen && endpoint(row[1]).equals(from) && endpoint(row[2]).equals(to)) {
                    return row[7];
                }
            }
            return null;
        } catch (IOException | RuntimeException unreadable) {
            return null;
        }
    }

    /** Reads an address as the kernel prints it: 32-bit words in the machine's byte order, and a port. */
    private static InetSocketAddress endpoint(String text) throws IOException {
        int colon = text.indexOf(':');
        ByteBuffer ip = ByteBuffer.allocate(colon / 2).order(ByteOrder.nativeOrder());
        for (int start = 0; start < colon; start += 8) {
            ip.putInt(Integer.parseUnsignedInt(text.substring(start, start + 8), 16));
        }
        return new InetSocketAddress(InetAddress.getByAddress(ip.array()), Integer.parseInt(text.substring(colon + 1), 16));
    }

    private static String read(String path) {
        try {
            return new String(Files.readAllBytes(Paths.get(path)), StandardCharsets.ISO_8859_1);
        } catch (IOException missing) {
            return "";
        }
    }
}
