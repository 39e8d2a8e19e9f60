// fasthttp, Fiber and pgx, against the real libraries and a real PostgreSQL.

package tests

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var fiber = builtOnce("fiber")

func TestFasthttpAndFiberOpenSpansAndTagCalls(t *testing.T) {
	for _, server := range []string{"fasthttp", "fiber2", "fiber3"} {
		s := start(t, fiber(t), "SERVER="+server)
		s.flags = asksPayloads
		caller, callee := s.follow("/call")
		want := call{callee.call, callee.span, 200, "http POST " + strings.TrimPrefix(s.url, "http://") + "/work", ""}
		if caller.calls[0] != want || caller.body != "[user=ada] [] []" || callee.status != 200 {
			t.Errorf("%s: %+v reached %+v", server, caller, callee)
		}
		wantAll(t, fmt.Sprint(callee.payloads), "1 http POST /work?q=1 <text/sent> hi <text/echo> HI")

		failed := s.trace("/fail")
		if failed.status != 503 || failed.site == nil || !strings.Contains(failed.site.stack, "\nmain.") {
			t.Errorf("%s: %+v at %+v", server, failed, failed.site)
		}
		s.health()
		if _, acks := s.get("/call", ""); len(acks) > 0 || s.health() != "" {
			t.Errorf("%s, untagged: %q, %q", server, acks, s.gaps)
		}
	}
}

// startPostgres returns the setting that leads the fixture to it.
func startPostgres(t *testing.T) string {
	server := exec.Command("../../../targets/postgres/start")
	server.Stderr = os.Stderr
	input, _ := server.StdinPipe()
	output, _ := server.StdoutPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		input.Close()
		server.Wait()
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal("PostgreSQL did not start")
	}
	return "DATABASE=" + strings.Fields(line)[2]
}

func TestEachPgxStatementThatSucceedsIsReportedOnce(t *testing.T) {
	s := start(t, fiber(t), startPostgres(t))
	s.flags = asksPayloads
	const json = " <application/json> "
	want := []string{
		"0 0 sql INSERT INTO item VALUES ($1, $2, $3)" + json + `[1,"a \"pen\"",2.5]` + json + "[]",
		"0 0 sql UPDATE item SET price = $1" + json + "[3.5]" + json + "[]",
		"0 0 sql SELECT name FROM item WHERE id = $1" + json + "[2]" + json + "[]",
		"0 0 sql SELECT name, price FROM item WHERE id = $1" + json + "[1]" + json + `[{"name":"a \"pen\"","price":3.5}]`,
		"0 0 sql SELECT price FROM item WHERE name = $1" + json + `["a \"pen\""]` + json + `[{"price":3.5}]`,
	}
	if got := s.trace("/sql").payloads; !slices.Equal(got[1:], want) {
		t.Errorf("\n got %q\nwant %q", got, want)
	}
}
