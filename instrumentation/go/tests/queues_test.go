// Work that passes through channels, and the report of work that the agent cannot follow.

package tests

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

func TestAWorkerCountsTowardTheRequestWhoseItemItHas(t *testing.T) {
	for _, route := range []string{"/unbuffered", "/buffered", "/selected", "/lazy", "/pooled"} {
		s := start(t, racedService(t))
		path := func(n int) string { return fmt.Sprint(route, "?n=", n%2) }
		s.get(path(0), "")
		alone := []*report{s.trace(path(0)), s.trace(path(1))}
		if !alone[0].ran("evenJob") || !alone[1].ran("oddJob") || alone[0].ran("chore") {
			t.Fatalf("%s ran\n%s\nand\n%s", route, alone[0].edgeList(), alone[1].edgeList())
		}
		const first, crowd = 100, 64
		var requests sync.WaitGroup
		for i := 0; i < crowd; i++ {
			for _, header := range []string{baggage(prefix, uint64(first+i)), baggage(7, 7), ""} {
				requests.Add(1)
				go func(path, header string) {
					defer requests.Done()
					s.get(path, header)
				}(path(i), header)
			}
		}
		requests.Wait()
		for i := 0; i < crowd; i++ {
			if got := s.settle(s.next(uint64(first+i), 1)).edgeList(); got != alone[i%2].edgeList() {
				t.Fatalf("%s in a crowd:\n%s\nalone:\n%s", path(i), got, alone[i%2].edgeList())
			}
		}
	}
}

func TestAWorkerThatARequestStartedDoesNotStayWithIt(t *testing.T) {
	s := start(t, racedService(t))
	starter := s.send("/lazy?n=0")
	if r := s.trace("/lazy?n=1"); !r.ran("oddJob") || s.settle(starter).ran("oddJob") {
		t.Errorf("the first request ran\n%s\nand the second\n%s", starter.edgeList(), r.edgeList())
	}
}

func TestAQueuedItemIsLateWorkAndAnUnreadOneIsNot(t *testing.T) {
	s := start(t, racedService(t))
	s.trace("/forgotten")
	for _, r := range []*report{s.send("/forgotten"), s.send("/forgotten"), s.send("/forgotten")} {
		wantAll(t, s.settle(r).edgeList(), " chore 9:1#0 ×1")
	}
	if r := s.send("/unread"); r.flags != 0 {
		t.Errorf("%+v", r)
	}
}

func TestHealthNamesTheWorkerThatIsNotFollowed(t *testing.T) {
	s := start(t, racedService(t))
	s.health()
	s.trace("/buffered")
	s.get("/buffered", "")
	s.get("/parallel?n=1", "")
	if gaps := s.health(); strings.Contains(gaps, "serveQueue") || strings.Contains(gaps, "parallel") || strings.Contains(gaps, "net/http") {
		t.Error(gaps)
	}
	s.trace("/list")
	wantAll(t, s.health(), "1 main.serveList: ")
	if gaps := s.health(); strings.Contains(gaps, "serveList") {
		t.Errorf("the count was not reset: %s", gaps)
	}
}
