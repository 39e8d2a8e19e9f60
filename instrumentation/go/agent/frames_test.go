package agent

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand"
	"os"
	"regexp"
	"testing"
	"time"
)

func golden(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile("../../protocol/golden/" + name + ".hex")
	if err != nil {
		t.Fatal(err)
	}
	frame, err := hex.DecodeString(string(regexp.MustCompile(`#.*|\s`).ReplaceAll(text, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return frame
}

func TestWritesGoldenFrames(t *testing.T) {
	const serial, id = 0xfedcba9876543210, 0xa1a2a3a4a5a6a7a8
	full := effects{
		calls: []callRecord{
			{0xc1, 0xb1b2b3b4b5b6b7b8, "http", "POST pay:80/charges", 201, ""},
			{0xc2, 0, "http", "GET stock:80/", 0, "refused"},
		},
		logs:   []logRecord{{2, "no stock", "shop/cart.go", 44, ""}},
		panics: []panicRecord{{message: "boom", stack: "Cart.Add\nmain"}},
	}
	asked := effects{payloads: []payloadRecord{{
		0xc1, false, "http", "POST pay:80/charges?now=1",
		content{"application/json", []byte(`{"amount":42}`)}, content{"text/plain", []byte("ok")},
	}}}
	asked.comparisons.add(comparison{site: 700, class: classSigned, a: 1<<64 - 3, b: 1000})
	asked.comparisons.add(comparison{site: 9, class: 3, left: "basic", right: "pre-"})
	failed := effects{errorSites: []errorSiteRecord{{503, 1, "Cart.Add\nmain"}}}
	logging := effects{logs: []logRecord{{2, "no stock", "shop/cart.go", 44, "Cart.Add\nmain"}}}
	requiring := effects{
		requirements: []requirement{{1, "ab", `^\d+$`}},
		foundRows:    []uint64{queryDigest("SELECT a1 FROM t WHERE b = 'x'")},
	}
	// Frames are appended to a queue, so each must leave what is there alone.
	queue := func() []byte { return []byte("queued") }
	for name, frame := range map[string][]byte{
		"preamble":    append(queue(), preamble...),
		"hello-build": appendHello(queue(), "orders", 70000, "5e1f"),
		"refusal":     appendRefusal(queue(), refusedToken, "wrong token"),
		"synced":      appendSynced(queue(), 300, 7, 70000, 2),
		"keys": appendKeys(queue(), []key{
			{5, "shop/cart.go", "Cart.Add", 41, 2, 0, false}, {300, "shop/größe.go", "size", 1200, 0, 3, false},
		}),
		"keys-implicit": appendKeys(queue(), []key{
			{5, "shop/cart.go", "Cart.Add", 41, 2, 0, false}, {300, "shop/größe.go", "size", 1200, 0, 3, true},
		}),
		"total":        appendTotal(queue(), []hit{{index: 5}, {index: 300}}),
		"health":       appendHealth(queue(), []gap{{gapLostWork, "pool", "fix", 300}}),
		"report-empty": appendReport(queue(), &report{serial, 1, id, 0, 404, nil, effects{}}),
		"report-full":  appendReport(queue(), &report{serial, 1, id, flagMore, 500, []hit{{300, 255}, {5, 1}}, full}),
		"report-asked": appendReport(queue(), &report{serial, 1, id, 0, 200, nil, asked}),
		"report-late":  appendReport(queue(), &report{serial, 1, id, flagLate, 0, []hit{{5, 2}}, effects{}}),

		"report-error-site":   appendReport(queue(), &report{serial, 1, id, 0, 500, []hit{{300, 255}, {5, 1}}, failed}),
		"report-log-stack":    appendReport(queue(), &report{serial, 1, id, 0, 200, nil, logging}),
		"report-requirements": appendReport(queue(), &report{serial, 1, id, 0, 400, nil, requiring}),
	} {
		if want := append(queue(), golden(t, name)...); !bytes.Equal(frame, want) {
			t.Errorf("%s:\n got %x\nwant %x", name, frame, want)
		}
	}
}

func TestReadsGoldenFrames(t *testing.T) {
	var buffer [maxFuzzerFrame]byte
	for _, name := range []string{"subscribe", "subscribe-extended"} {
		kind, body, _ := readFrame(bytes.NewReader(golden(t, name)), &buffer)
		got, err := parseSubscribe(body)
		if kind != frameSubscribe || err != nil || got != (subscription{0x0123456789abcdef, "sesame", time.Second}) {
			t.Errorf("%s: type %d, %v, %v", name, kind, got, err)
		}
	}
	kind, body, _ := readFrame(bytes.NewReader(golden(t, "sync")), &buffer)
	if serial, _, err := parseUint(body); kind != frameSync || serial != 300 || err != nil {
		t.Errorf("sync: type %d, %d, %v", kind, serial, err)
	}
}

func TestRefusesTruncatedSubscriptions(t *testing.T) {
	body := golden(t, "subscribe")[5:]
	for length := range body {
		if _, err := parseSubscribe(body[:length]); err == nil {
			t.Errorf("accepted the first %d bytes", length)
		}
	}
}

func TestDamagedSubscriptionsStayWithinLimits(t *testing.T) {
	random, frame := rand.New(rand.NewSource(1)), golden(t, "subscribe-extended")
	var buffer [maxFuzzerFrame]byte
	for round := 0; round < 20000; round++ {
		damaged := bytes.Clone(frame)
		for n := random.Intn(8); n >= 0; n-- {
			damaged[random.Intn(len(damaged))] = byte(random.Intn(256))
		}
		_, body, _ := readFrame(bytes.NewReader(damaged), &buffer)
		if got, err := parseSubscribe(body); err == nil && (got.linger < 0 || got.linger > maxLinger) {
			t.Fatalf("%x lingers for %v", damaged, got.linger)
		}
	}
}

func TestUintsAgreeWithTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for round := 0; round < 20000; round++ {
		value := random.Uint64() >> random.Intn(64)
		coded := appendUint(nil, value)
		if !bytes.Equal(coded, binary.AppendUvarint(nil, value)) {
			t.Fatalf("%d became %x", value, coded)
		}
		coded[len(coded)-1] = byte(random.Intn(256))
		coded = append(coded, byte(random.Intn(256)))
		want, size := binary.Uvarint(coded)
		if got, rest, err := parseUint(coded); (err == nil) != (size > 0) || err == nil && (got != want || len(rest) != len(coded)-size) {
			t.Fatalf("%x became %d, %v", coded, got, err)
		}
	}
}
