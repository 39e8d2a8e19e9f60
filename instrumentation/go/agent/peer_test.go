package agent

import (
	"net"
	"strings"
	"testing"
)

func TestFindsTheOwnerOfTheDialersSocket(t *testing.T) {
	const mapped = "0000000000000000FFFF00000100007F"
	row := func(from, to, state, owner, inode string) string {
		return "0: " + from + " " + to + " " + state + " 0:0 0:0 0 " + owner + " 0 " + inode + "\n"
	}
	from, to := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 0x9000}, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 0x1E15}
	others := row("0100007F:1E15", "0100007F:9000", "01", "0", "7") + row("0200007F:9000", "0100007F:1E15", "01", "0", "8") +
		row("0100007F:9000", "0100007F:1E15", "05", "0", "0")
	if owner, found := socketOwner(strings.NewReader(others), from, to); found {
		t.Error(owner)
	}
	for _, ip := range []string{"0100007F", mapped} {
		rows := others + row(ip+":9000", ip+":1E15", "01", "1000", "9")
		if owner, _ := socketOwner(strings.NewReader(rows), from, to); owner != 1000 {
			t.Error(ip, owner)
		}
	}
}

func TestAcceptsOnlyItsOwnUserAndRoot(t *testing.T) {
	const everybody, few = "0 0 4294967295\n", "0 100000 65536\n"
	for _, test := range []struct {
		owner, self    int
		userMap, wants string
	}{
		{0, 1000, few, ""}, {1000, 1000, few, ""}, {1001, 1000, everybody, foreignPeer}, {1000, 0, everybody, foreignPeer},
		{overflowUser, overflowUser, everybody, ""}, {overflowUser, overflowUser, few, unknownPeer},
	} {
		if got := checkOwner(test.owner, test.self, test.userMap); got != test.wants {
			t.Errorf("%v: %q", test, got)
		}
	}
}
