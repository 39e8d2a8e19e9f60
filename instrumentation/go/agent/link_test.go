package agent

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

// goldenProgram has the census of the golden frames, and a key for any index.
type goldenProgram struct{}

func (goldenProgram) census() (edges, skipped uint32) { return 70000, 2 }
func (goldenProgram) keyOf(index uint32) key          { return key{index: index, file: "a.go"} }
func (goldenProgram) constants() []string             { return []string{"first", "second"} }
func (goldenProgram) gaps() []gap                     { return nil }

func startHub(t *testing.T, token string) (dial func(send ...[]byte) net.Conn) {
	listener, err := listen("127.0.0.1:0", token)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go (&hub{service: "orders", build: func() string { return "5e1f" }, token: token, program: goldenProgram{}}).accept(listener)
	return func(send ...[]byte) net.Conn {
		socket, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { socket.Close() })
		socket.SetDeadline(time.Now().Add(time.Minute))
		socket.Write(bytes.Join(send, nil))
		return socket
	}
}

func expect(t *testing.T, socket net.Conn, frames ...[]byte) {
	t.Helper()
	want := bytes.Join(frames, nil)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(socket, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestAnswersSubscribeAndSyncAndSkipsTheRest(t *testing.T) {
	subscribe, unknown := golden(t, "subscribe"), []byte{0, 0, 0, 2, 0x7f, 9}
	socket := startHub(t, "sesame")([]byte(preamble), subscribe, unknown, subscribe, golden(t, "sync"))
	expect(t, socket, []byte(preamble), golden(t, "hello-build"), appendSynced(nil, 300, 0, 70000, 2))
}

func TestRefusesWrongTokens(t *testing.T) {
	for _, token := range []string{"sesam", "sesamE", "sesamesesame", "s"} {
		expect(t, startHub(t, token)([]byte(preamble), golden(t, "subscribe")), []byte(preamble), golden(t, "refusal"))
	}
}

func TestNeedsATokenOffLoopback(t *testing.T) {
	if _, err := listen(":0", ""); err == nil || !strings.Contains(err.Error(), "SPANFUZZ_TOKEN") {
		t.Fatal(err)
	}
}

func TestRefusesACrowd(t *testing.T) {
	dial := startHub(t, "")
	for n := 0; n < maxLinks; n++ {
		expect(t, dial([]byte(preamble), golden(t, "subscribe")), []byte(preamble), golden(t, "hello-build"))
	}
	expect(t, dial([]byte(preamble)), appendRefusal([]byte(preamble), refusedCrowd, "too many subscribers"))
}

func TestHangsUpOnGarbage(t *testing.T) {
	dial, subscribed := startHub(t, ""), preamble+string(golden(t, "subscribe"))
	for _, garbage := range []string{
		"SPANFUZZ 2\n", "GET / HTTP/1.1\r\n", preamble + string(golden(t, "sync")),
		subscribed + "\x00\x00\x00\x00", subscribed + "\x00\x00\x10\x01", subscribed + "\x00\x00\x00\x02\x02\x80",
	} {
		if _, err := io.ReadAll(dial([]byte(garbage))); err != nil && err.(net.Error).Timeout() {
			t.Errorf("%q left the link open", garbage)
		}
	}
}

func TestAFullQueueDropsReportsAndNeverKeys(t *testing.T) {
	l := newLink(goldenProgram{}, "orders", "", 0)
	const submitted = 1000
	for n := uint32(0); n < submitted; n++ {
		l.submit(&report{hits: []hit{{0, 1}, {n + 1, 1}}, effects: effects{panics: []panicRecord{{stack: strings.Repeat("x", maxStack)}}}})
	}
	if l.queued.reports > maxQueuedReports || l.dropped == 0 {
		t.Fatalf("%d bytes queued, %d reports dropped", l.queued.reports, l.dropped)
	}
	reports, keys := 0, 0
	for rest := l.queue; len(rest) > 0; rest = rest[4+binary.BigEndian.Uint32(rest):] {
		switch rest[4] {
		case frameKeys:
			keys += int(rest[5])
		case frameReport:
			if reports++; keys != reports+1 {
				t.Fatalf("report %d follows %d keys", reports, keys)
			}
		}
	}
	if reports+int(l.dropped) != submitted {
		t.Errorf("%d queued and %d dropped", reports, l.dropped)
	}

	l.queue, l.queued = nil, load{}
	l.submit(&report{hits: []hit{{submitted, 1}}})
	if l.queue[4] != frameKeys {
		t.Error("the key of a dropped report was taken as sent")
	}
}

func TestUnreadAnswersEndTheLink(t *testing.T) {
	l := newLink(goldenProgram{}, "orders", "", 0)
	for l.answerSync(1) {
		if len(l.queue) > maxQueuedAnswers {
			t.Fatal("the queue passed its limit")
		}
	}
}

func TestEveryByteOfAProgramCountsForItsBuild(t *testing.T) {
	program := bytes.Repeat([]byte{7}, 64<<10+3)
	seen := map[string]bool{digestProgram(bytes.NewReader(program)): true}
	for _, at := range []int{0, 7, 8, 64<<10 - 1, len(program) - 1} {
		program[at] ^= 0x80
		seen[digestProgram(bytes.NewReader(program))] = true
	}
	if len(seen) != 6 || !seen[digestProgram(bytes.NewReader(program))] {
		t.Error(seen)
	}
}
