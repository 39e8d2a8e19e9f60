// Edges, tasks and late work, under the race detector.

package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

var racedService = builtOnce("service", "-race")

func TestEachOutcomeHasAnEdgeOfItsOwn(t *testing.T) {
	s := start(t, racedService(t))
	for function, outcomes := range map[string]int{
		"missingElse": 2, "missingDefault": 2, "and": 2, "or": 2, "loopExit": 2, "rangeExit": 2, "iteratorExit": 2,
		"fallingThrough": 2, "typeSwitch": 3, "selecting": 2, "jumping": 2,
	} {
		takenBy := map[string][]int{}
		for n := 0; n < outcomes; n++ {
			for key := range s.trace(fmt.Sprintf("/decide?f=%s&n=%d", function, n)).edges {
				takenBy[key] = append(takenBy[key], n)
			}
		}
		distinct := map[int]bool{}
		for _, takers := range takenBy {
			if len(takers) == 1 {
				distinct[takers[0]] = true
			}
		}
		if len(distinct) != outcomes {
			t.Errorf("%s: %v", function, takenBy)
		}
	}
}

func TestASpanGrowsToTheEdgesThatItTouches(t *testing.T) {
	const decisions = 3000
	folder := t.TempDir()
	source := "package main\nfunc init() { route(`/wide`, func() {\n" + strings.Repeat("if sink { chore() }\n", decisions) + "}) }"
	wide, overlay := filepath.Join(folder, "wide.go"), filepath.Join(folder, "overlay.json")
	os.WriteFile(wide, []byte(source), 0o666)
	os.WriteFile(overlay, []byte(fmt.Sprintf(`{"Replace": {"wide.go": %q}}`, wide)), 0o666)
	runGo(t, "service", nil, "build", "-overlay", overlay, "-o", folder)
	s := start(t, filepath.Join(folder, "service"))
	for round := 0; round < 2; round++ {
		if got := strings.Count(s.trace("/wide").edgeList(), "wide.go"); got != decisions+1 {
			t.Errorf("%d edges", got)
		}
	}
	if edges := s.trace("/timer").edgeList(); strings.Contains(edges, "wide.go") {
		t.Error("a reused buffer kept edges")
	}
}

func TestParallelTasksCountExactly(t *testing.T) {
	s := start(t, racedService(t))
	wantAll(t, s.trace("/parallel?n=25").edgeList(), " chore 9:1#0 ×200")
	wantAll(t, s.trace("/parallel?n=5000").edgeList(), " chore 9:1#0 ×255")
}

func TestConcurrentRequestsKeepTheirOwnEdges(t *testing.T) {
	s := start(t, racedService(t))
	paths := []string{"/parallel?n=3", "/decide?f=and&n=0", "/decide?f=and&n=1", "/timeout", "/coroutine"}
	var alone []string
	for _, path := range paths {
		alone = append(alone, s.trace(path).edgeList())
	}
	const first, crowd = 100, 100
	var requests sync.WaitGroup
	for i := 0; i < crowd; i++ {
		for _, header := range []string{baggage(prefix, uint64(first+i)), baggage(7, 7), ""} {
			requests.Add(1)
			go func(path, header string) {
				defer requests.Done()
				s.get(path, header)
			}(paths[i%len(paths)], header)
		}
	}
	requests.Wait()
	for i := 0; i < crowd; i++ {
		if got := s.settle(s.next(uint64(first+i), 1)).edgeList(); got != alone[i%len(paths)] {
			t.Fatalf("%s in a crowd:\n%s\nalone:\n%s", paths[i%len(paths)], got, alone[i%len(paths)])
		}
	}
}

func TestWorkFollowsTimersCoroutinesAndTimeoutHandlers(t *testing.T) {
	s := start(t, racedService(t))
	for _, path := range []string{"/timer", "/coroutine", "/timeout"} {
		if r := s.trace(path); !r.ran("chore") {
			t.Errorf("%s ran only\n%s", path, r.edgeList())
		}
	}
}

func TestLateWorkIsReportedWhenItEnds(t *testing.T) {
	s := start(t, racedService(t))
	first := s.send("/late")
	s.get("/release", "")
	late := s.next(first.serial, 1)
	if first.flags != flagMore || first.ran("chore") || late.flags != 2 || !late.ran("chore") || late.ran("late") {
		t.Errorf("%+v, then %+v", first, late)
	}
}

func TestATaskThatOutlivesItsSpanPassesNoTagOn(t *testing.T) {
	s := start(t, racedService(t))
	s.subscribe(time.Millisecond)
	if r := s.trace("/late"); r.flags != flagMore || r.ran("chore") {
		t.Errorf("%+v", r)
	}
	if r := s.trace("/release"); strings.Contains(r.body, "spanfuzz") || r.ran("chore") {
		t.Errorf("%+v", r)
	}
}

func TestPlumbingDoesNotHoldASpanOpen(t *testing.T) {
	if r := start(t, racedService(t)).send("/plumbing"); r.flags != 0 {
		t.Errorf("%+v", r)
	}
}

func TestUntaggedWorkRunsACopyWithTheSameResultsAndLines(t *testing.T) {
	s := start(t, racedService(t))
	tagged := s.trace("/sum?n=3")
	if untagged, _ := s.get("/sum?n=3", ""); untagged != "8" || tagged.body != "8" || !tagged.ran("row.at") {
		t.Errorf("%q, and %+v", untagged, tagged)
	}
	stack, _ := s.get("/sum?n=4", "")
	wantAll(t, stack, "_sf_plain_at(", "testdata/service/plain.go:29", "testdata/service/plain.go:24")
	if stack := s.trace("/sum?n=4").body; strings.Contains(stack, "_sf_plain") {
		t.Error(stack)
	}
}
