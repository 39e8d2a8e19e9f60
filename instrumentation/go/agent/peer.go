// Who is at the other end of a loopback connection. Without a token, only the service's own user and root may be.

package agent

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
)

const (
	foreignPeer = "without SPANFUZZ_TOKEN, it accepts only the service's own user and root"
	unknownPeer = "without SPANFUZZ_TOKEN, it must know which user is connecting, and this system does not tell"
	// A user namespace shows every user from outside it as this one.
	overflowUser = 65534
	// The kernel may skip a row while other sockets open and close.
	tableReads = 3
)

// checkPeer returns why the dialer may not subscribe, or nothing.
func checkPeer(socket net.Conn) string {
	peer, _ := socket.RemoteAddr().(*net.TCPAddr)
	own, _ := socket.LocalAddr().(*net.TCPAddr)
	for attempt := 0; attempt < tableReads && peer != nil && own != nil; attempt++ {
		// A dialer's IPv6 socket may be connected to an IPv4 address.
		for _, path := range []string{"/proc/self/net/tcp", "/proc/self/net/tcp6"} {
			file, err := os.Open(path)
			if err != nil {
				continue
			}
			owner, found := socketOwner(file, peer, own)
			file.Close()
			if found {
				userMap, _ := os.ReadFile("/proc/self/uid_map")
				return checkOwner(owner, os.Geteuid(), string(userMap))
			}
		}
	}
	return unknownPeer
}

func checkOwner(owner, self int, userMap string) string {
	if owner != 0 && owner != self {
		return foreignPeer
	}
	if owner == overflowUser && userMap != "" && !strings.Contains(userMap, "4294967295") {
		return unknownPeer
	}
	return ""
}

// socketOwner finds the user of the connected socket that has these two ends.
func socketOwner(rows io.Reader, from, to *net.TCPAddr) (int, bool) {
	for lines := bufio.NewScanner(rows); lines.Scan(); {
		// A socket that its process has closed has no inode, and is shown as root's.
		row := strings.Fields(lines.Text())
		if len(row) > 9 && row[3] == "01" && row[9] != "0" && isEndpoint(row[1], from) && isEndpoint(row[2], to) {
			owner, err := strconv.Atoi(row[7])
			return owner, err == nil
		}
	}
	return 0, false
}

// isEndpoint reads an address as the kernel prints it: 32-bit words in the machine's byte order, and a port.
func isEndpoint(text string, wanted *net.TCPAddr) bool {
	words, portText, _ := strings.Cut(text, ":")
	if number, err := strconv.ParseUint(portText, 16, 16); err != nil || int(number) != wanted.Port {
		return false
	}
	var ip net.IP
	for ; len(words) >= 8; words = words[8:] {
		word, _ := strconv.ParseUint(words[:8], 16, 32)
		ip = binary.NativeEndian.AppendUint32(ip, uint32(word))
	}
	return ip.Equal(wanted.IP)
}
