// Where an error status was set, behind real middleware.

package tests

import (
	"slices"
	"strings"
	"testing"
)

// wantSite checks the function on the stack, and which functions ran before and after.
func (r *report) wantSite(t *testing.T, status uint64, frame, before, after string) {
	t.Helper()
	if r.site == nil || r.site.status != status || r.status != status {
		t.Fatalf("%+v", r)
	}
	wantAll(t, r.site.stack, frame+"(...)\n\t")
	earlier, later := r.order[:r.site.edgesBefore], r.order[r.site.edgesBefore:]
	if !slices.Contains(earlier, before) || after != "" && (slices.Contains(earlier, after) || !slices.Contains(later, after)) {
		t.Errorf("the site lies between %q and %q", earlier, later)
	}
	if strings.Contains(r.site.stack, "spanfuzz_") {
		t.Errorf("the agent's frames are in:\n%s", r.site.stack)
	}
}

func TestTheErrorSiteIsInTheHandlerWhateverBuffersItsStatus(t *testing.T) {
	s := start(t, libraries(t))
	for route, function := range map[string]string{"plain": "fail", "timeout": "fail", "gzip": "fail", "gin": "failInGin"} {
		t.Run(route, func(t *testing.T) { s.trace("/fail/"+route).wantSite(t, 502, "main."+function, function, "cleanUp") })
	}
	s.trace("/fail/central").wantSite(t, 502, "main.fail", "returnError", "cleanUp")
	for _, route := range []string{"/fail/revoked", "/fail/absent", "/echo"} {
		if r := s.trace(route); r.site != nil {
			t.Errorf("%s: %+v", route, r.site)
		}
	}
}

func TestTheErrorSiteOfAGRPCCallIsWhereItsStatusWasMade(t *testing.T) {
	s := start(t, protocols(t))
	for _, server := range grpcServers {
		for code, status := range map[string]uint64{"13": 500, "14": 503} {
			_, callee := s.follow("/unary?text=" + code + "&via=" + server)
			callee.wantSite(t, status, "main.echo.UnaryCall", "work", "")
		}
		// Unknown is also the status of a plain error, and is noted only as it is sent.
		_, callee := s.follow("/unary?text=2&via=" + server)
		callee.wantSite(t, 500, "", "work", "")
		if _, callee := s.follow("/unary?text=5&via=" + server); callee.site != nil {
			t.Errorf("%s: %+v", server, callee.site)
		}
	}
}

func TestALogsStackLeadsPastTheServicesOwnLogger(t *testing.T) {
	stacks := start(t, libraries(t)).trace("/wrapped-log").logStacks
	if len(stacks) != 1 {
		t.Fatalf("%q", stacks)
	}
	if lines := strings.Split(stacks[0], "\n"); lines[0] != "main.ownLogger(...)" || lines[2] != "main.callLogger(...)" {
		t.Error(stacks[0])
	}
}
