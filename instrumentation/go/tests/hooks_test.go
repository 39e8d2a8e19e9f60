// Servers, clients, loggers and panics.

package tests

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

var libraries = builtOnce("libraries", "-tags=nomsgpack")

func TestServesEachProtocol(t *testing.T) {
	for protocol, writer := range map[string]string{
		"plain": "HTTP/1.1 flusher=true hijacker=true", "tls": "HTTP/1.1 flusher=true hijacker=true",
		"h2": "HTTP/2.0 flusher=true hijacker=false",
	} {
		s := start(t, racedService(t), "PROTOCOL="+protocol)
		s.client.Transport = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, ForceAttemptHTTP2: true}
		if r := s.trace("/writer"); r.status != 418 || r.body != writer {
			t.Errorf("%s: %+v", protocol, r)
		}
		if r := s.trace("/decide?f=and"); r.status != 200 {
			t.Errorf("%s: a silent handler: %+v", protocol, r)
		}
		if r := s.trace("/panic"); r.status != 0 || len(r.panics) != 1 {
			t.Errorf("%s: a panic: %+v", protocol, r)
		}
		s.checkCall("/call")
	}
}

// checkCall follows a request that makes one call to /echo, and returns the headers that arrived.
func (s *service) checkCall(path string) string {
	s.t.Helper()
	r := s.trace(path)
	if len(r.calls) != 1 {
		s.t.Fatalf("%s: %+v", path, r)
	}
	_, host, _ := strings.Cut(s.url, "//")
	made, callee := r.calls[0], s.next(r.serial, r.calls[0].id)
	if made.ack != callee.span || made.status != 200 || callee.status != 200 || made.operation != "http GET "+host+"/echo" {
		s.t.Errorf("%s: %+v reached %+v", path, made, callee)
	}
	if strings.Count(r.body, "spanfuzz=") != 1 || !strings.Contains(r.body, "traceparent: [00-") {
		s.t.Errorf("%s: %s", path, r.body)
	}
	return r.body
}

func TestCalls(t *testing.T) {
	s := start(t, racedService(t))
	wantAll(t, s.checkCall("/proxy"), "user=ada")
	if r := s.trace("/call?to=/redirect"); len(r.calls) != 2 || r.calls[0].status != 302 || r.calls[0].id == r.calls[1].id {
		t.Errorf("a redirect: %+v", r.calls)
	}
	if r := s.trace("/call?to=/hijack"); len(r.calls) == 0 || r.calls[0].status != 0 || r.calls[0].failure == "" {
		t.Errorf("a failure: %+v", r.calls)
	}
	if r := s.trace("/hijack"); r.status != 0 {
		t.Errorf("a hijacked connection: %+v", r)
	}
	body, acks := s.get("/call", baggage(7, 7))
	if _, member, _ := strings.Cut(baggage(7, 7), ","); len(acks) > 0 || !strings.Contains(body, member) {
		t.Errorf("a tag with no subscriber: %q, %q", body, acks)
	}
	if body, _ := s.get("/call", ""); body != "baggage: [] traceparent: []" {
		t.Errorf("no tag: %q", body)
	}
}

func TestWorksBesideOpenTelemetryAndOverH2C(t *testing.T) {
	wantAll(t, start(t, libraries(t)).checkCall("/call"), "user=ada", "-01]")
}

// expectedLogs reads the comments `// logs LEVEL MESSAGE` in a fixture's file.
func expectedLogs(t *testing.T, module, file string) (logs []string) {
	source, err := os.ReadFile("testdata/" + module + "/" + file)
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(string(source), "\n") {
		if _, record, ok := strings.Cut(line, "// logs "); ok {
			logs = append(logs, fmt.Sprintf("%s example.com/%s/%s:%d", record, module, file, i+1))
		}
	}
	return logs
}

func TestOneStatementIsOneRecord(t *testing.T) {
	for module, binary := range map[string]func(*testing.T) string{"service": racedService, "libraries": libraries} {
		t.Run(module, func(t *testing.T) {
			got, want := start(t, binary(t)).trace("/log").logs, expectedLogs(t, module, "logs.go")
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("\n got %q\nwant %q", got, want)
			}
		})
	}
}

func TestChatterCannotHideAnError(t *testing.T) {
	logs := start(t, racedService(t)).trace("/chatter").logs
	if len(logs) != 16 || !strings.HasPrefix(logs[15], "2 xxx") || strings.Count(logs[15], "x") > 2049 {
		t.Errorf("%q", logs)
	}
}

func TestPanics(t *testing.T) {
	s := start(t, racedService(t))
	for path, want := range map[string]string{
		"/panic": "nil map", "/recovered": "nil map", "/rethrown": "nil map", "/thrown?n=500": "thrown",
		"/thrown?n=400": "", "/abort": "", "/marshal": "",
	} {
		r := s.trace(path)
		if want == "" && len(r.panics) > 0 || want != "" && (len(r.panics) != 1 || !strings.Contains(r.panics[0], want)) {
			t.Errorf("%s: %q", path, r.panics)
		} else if want == "nil map" {
			wantAll(t, r.panics[0], "main.fault(", "service/faults.go:16")
		}
	}
}

func TestLastWordsAreDelivered(t *testing.T) {
	wantAll(t, fmt.Sprint(start(t, racedService(t)).trace("/crash").panics), "nil map", "faults.go:16")
	wantAll(t, fmt.Sprint(start(t, racedService(t)).trace("/fatal").logs), "3 last words example.com/service/faults.go")
}
