// gRPC, MQTT and payloads, against the real libraries and a real broker.

package tests

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var protocols = builtOnce("protocols")

// grpcServers are grpc.Server's own transport, its ServeHTTP behind net/http, and behind x/net's HTTP/2.
var grpcServers = []string{"native", "http", "bare"}

// follow returns a request's report, and that of the one span which its one call opened.
func (s *service) follow(path string) (caller, callee *report) {
	s.t.Helper()
	caller = s.trace(path)
	if len(caller.calls) != 1 {
		s.t.Fatalf("%s: %+v", path, caller)
	}
	callee = s.settle(s.next(caller.serial, caller.calls[0].id))
	if s.sync(); len(s.reports) > 0 || !callee.ran("work") || caller.ran("work") {
		s.t.Errorf("%s: %+v reached %+v, and %d more", path, caller, callee, len(s.reports))
	}
	return caller, callee
}

func TestAGRPCCallIsOneSpan(t *testing.T) {
	s := start(t, protocols(t))
	for _, server := range grpcServers {
		for route, want := range map[string]call{
			"/unary?text=hello": {status: 200, operation: "grpc /grpc.testing.TestService/UnaryCall"},
			"/unary?text=5":     {status: 404, operation: "grpc /grpc.testing.TestService/UnaryCall"},
			"/unary?text=13":    {status: 500, operation: "grpc /grpc.testing.TestService/UnaryCall"},
			"/stream?":          {status: 200, operation: "grpc /grpc.testing.TestService/FullDuplexCall"},
		} {
			caller, callee := s.follow(route + "&via=" + server)
			want.id, want.ack = callee.call, callee.span
			if caller.calls[0] != want || callee.status != want.status || strings.Contains(caller.body, "spanfuzz") {
				t.Errorf("%s by %s: %+v reached %+v", route, server, caller, callee)
			}
		}
	}
	if caller, _ := s.follow("/unary?via=native&text=5"); !strings.Contains(caller.body, "header=map[] ") {
		t.Errorf("a refusal is no longer only trailers: %s", caller.body)
	}
	if calls := s.trace("/unary?via=absent").calls; len(calls) != 1 || calls[0].status != 0 || calls[0].failure == "" {
		t.Errorf("no server: %+v", calls)
	}
}

func TestGRPCPassesTagsOn(t *testing.T) {
	const route = "/unary?via=native&text=baggage"
	s := start(t, protocols(t))
	caller, _ := s.follow(route)
	wantAll(t, caller.body, "[user=ada,spanfuzz=1111", "] [00-1111")
	body, _ := s.get(route, baggage(7, 7))
	wantAll(t, body, "["+baggage(7, 7)+"]")
	body, _ = s.get(route, "")
	wantAll(t, body, "[user=ada] [] OK")
}

func TestGRPCReportsThePanicThatKillsIt(t *testing.T) {
	for _, server := range grpcServers {
		s := start(t, protocols(t))
		s.get("/unary?text=panic&via="+server, s.nextTag())
		// The caller is in the same process, and may report before that ends.
		isCallee := func(r *report) bool { return r.call != 1 }
		for !slices.ContainsFunc(s.reports, isCallee) {
			s.readFrame()
		}
		wantAll(t, fmt.Sprint(s.reports[slices.IndexFunc(s.reports, isCallee)].panics), "told to", "main.echo.UnaryCall")
	}
}

func TestGRPCPayloadsAreTheFirstMessages(t *testing.T) {
	s := start(t, protocols(t))
	s.flags = asksPayloads | asksComparisons
	for _, server := range grpcServers {
		for route, want := range map[string]string{
			"/unary?text=hi": "UnaryCall <application/x-protobuf> \x1a\x04\x12\x02hi <application/x-protobuf> \x12\x02hi",
			"/stream?":       "FullDuplexCall <application/x-protobuf> \x1a\x07\x12\x05first <application/x-protobuf> \x0a\x07\x12\x05first",
		} {
			caller, callee := s.follow(route + "&via=" + server)
			for served, r := range []*report{caller, callee} {
				if !slices.Contains(r.payloads, fmt.Sprintf("%x %d grpc /grpc.testing.TestService/%s", callee.call, served, want)) {
					t.Errorf("%s by %s: %q", route, server, r.payloads)
				}
			}
			wantAll(t, fmt.Sprint(callee.comparisons), " panic")
		}
	}
}

// startBroker returns the setting that leads the fixture to it.
func startBroker(t *testing.T) string {
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto"
	}
	// A socket's path must be short, and a test's own folder is not.
	folder, _ := os.MkdirTemp("", "broker")
	t.Cleanup(func() { os.RemoveAll(folder) })
	socket, settings := filepath.Join(folder, "socket"), filepath.Join(folder, "settings")
	os.WriteFile(settings, []byte("user root\nallow_anonymous true\nlistener 0 "+socket+"\n"), 0o666)
	broker := exec.Command(program, "-c", settings)
	log, _ := broker.StderrPipe()
	if err := broker.Start(); err != nil {
		t.Fatalf("these tests need Mosquitto: %v", err)
	}
	t.Cleanup(func() {
		broker.Process.Kill()
		broker.Wait()
	})
	for lines := bufio.NewScanner(log); !strings.HasSuffix(lines.Text(), " running"); {
		if !lines.Scan() {
			t.Fatal("the broker ended")
		}
	}
	go io.Copy(io.Discard, log)
	return "BROKER=" + socket
}

// announce sends Expect for a new trace.
func (s *service) announce(topic, text string) {
	digest := fnv.New64a()
	io.WriteString(digest, topic+"\x00"+text)
	s.serial++
	s.ask(append(binary.BigEndian.AppendUint64(digest.Sum([]byte{4}), s.serial), asksComparisons)...)
}

func TestAnAnnouncedMessageIsTaggedOnce(t *testing.T) {
	s := start(t, protocols(t), startBroker(t))
	for _, topic := range []string{"ordered", "unordered", "five"} {
		s.announce(topic, "wanted")
		for _, text := range []string{"other", "wanted", "wanted"} {
			s.get("/publish3?topic="+topic+"&text="+text, "")
		}
		r := s.next(s.serial, 1)
		if s.sync(); r.status != 200 || !slices.Equal(r.comparisons, []string{"2 wanted panic"}) || len(s.reports) > 0 {
			t.Errorf("%s: %+v, and %d more", topic, r, len(s.reports))
		}
	}
}

func TestMQTT5CarriesTheTag(t *testing.T) {
	s := start(t, protocols(t), startBroker(t))
	s.flags = asksPayloads
	caller, callee := s.follow("/publish5?text=hi")
	want := call{id: callee.call, status: 200, operation: "mqtt PUBLISH five"}
	if caller.calls[0] != want || callee.status != 200 || caller.body != "a=b" {
		t.Errorf("%+v reached %+v", caller, callee)
	}
	wantAll(t, fmt.Sprint(caller.payloads, callee.payloads), "0 mqtt PUBLISH five <text/plain> hi", "1 mqtt PUBLISH five <text/plain> hi")
}

func TestACallbackReportsThePanicThatKillsIt(t *testing.T) {
	for _, topic := range []string{"ordered", "five"} {
		s := start(t, protocols(t), startBroker(t))
		s.announce(topic, "panic")
		s.get("/publish3?text=panic&topic="+topic, "")
		if r := s.next(s.serial, 1); r.status != 0 || !strings.Contains(fmt.Sprint(r.panics), "told to") {
			t.Errorf("%s: %+v", topic, r)
		}
	}
}

func TestStatementsThatSucceedAreReported(t *testing.T) {
	s := start(t, protocols(t))
	if r := s.trace("/rows"); len(r.payloads) > 0 {
		t.Errorf("unasked: %q", r.payloads)
	}
	s.flags = asksPayloads
	const json = " <application/json> "
	want := []string{
		`1 1 http GET /sql <>  <> a "pen"3.5`,
		"0 0 sql INSERT INTO item (id, name, price) VALUES ($1, $2, $3)" + json + `[1,"a \"pen\"",2.5]` + json + "[]",
		"0 0 sql UPDATE item SET price = $1 WHERE id = $2" + json + "[3.5,1]" + json + "[]",
		"0 0 sql SELECT name FROM item WHERE id = $1" + json + "[1]" + json + `[{"name":"a \"pen\""}]`,
		"0 0 sql SELECT name, price FROM item WHERE id = $1" + json + "[1]" + json + `[{"name":"a \"pen\"","price":3.5}]`,
	}
	if got := s.trace("/sql").payloads; !slices.Equal(got, want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
	if got := s.trace("/rows").payloads; len(got) != 32 || strings.Count(got[31], `{"id":`) != 16 {
		t.Errorf("%q", got)
	}
}

func TestHTTPPayloadsAreCutAndTheTrafficIsNot(t *testing.T) {
	s := start(t, racedService(t))
	s.flags = asksPayloads
	for _, length := range []int{0, 3, 2000, 50000} {
		caller := s.trace(fmt.Sprint("/post?n=", length))
		callee := s.next(caller.serial, caller.calls[0].id)
		kept := strings.Repeat("x", min(length, 16<<10))
		rest := fmt.Sprintf("/mirror?q=1 <text/sent> %s <text/mirror> %[1]s", kept)
		made := fmt.Sprintf("%x 0 http POST %s%s", callee.call, strings.TrimPrefix(s.url, "http://"), rest)
		served := fmt.Sprintf("%x 1 http POST %s", callee.call, rest)
		if caller.body != fmt.Sprint(length) || !slices.Contains(caller.payloads, made) || !slices.Contains(callee.payloads, served) {
			t.Errorf("%d bytes: %.200q, %.200q", length, caller.payloads, callee.payloads)
		}
	}
}

func TestALibraryThatDoesNotFitIsBuiltAsItIs(t *testing.T) {
	binary := filepath.Join(scratch, "unfit")
	output, _ := tryGo("unfit", nil, "build", "-o", binary)
	wantAll(t, output, "built without instrumentation", "router.go lacks")
	wantAll(t, start(t, binary).health(), "3 github.com/eclipse/paho.mqtt.golang: ", "router.go lacks", "2 gnet: ")
}

func TestAConsumerWithoutHTTPGetsTheAgent(t *testing.T) {
	wantAll(t, runGo(t, "protocols", []string{"SPANFUZZ_LISTEN=127.0.0.1:0"}, "run", "./consumer"), "agent of consumer listens on")
	output, _ := tryGo("protocols", nil, "run", "consumer/main.go")
	wantAll(t, output, "is built without the agent", `import _ "net/http"`)
}
