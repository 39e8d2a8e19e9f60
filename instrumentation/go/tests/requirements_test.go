// What parsers, validators and other dependencies tell of the input that they want.

package tests

import (
	"slices"
	"strings"
	"testing"
)

func wantPrefixes(t *testing.T, got []string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !slices.ContainsFunc(got, func(item string) bool { return strings.HasPrefix(item, want) }) {
			t.Errorf("no %q in %q", want, got)
		}
	}
}

func TestLibrariesReportWhatTheyRequire(t *testing.T) {
	s := start(t, libraries(t))
	if r := s.trace("/checks/parse?s=word"); len(r.requirements)+len(r.libraryComparisons) > 0 {
		t.Errorf("without the flag: %+v", r)
	}
	s.flags = asksComparisons
	r := s.trace("/checks/parse?s=word")
	wantPrefixes(t, r.requirements, "4  s", "2 word 1", "2 word 28 Nov 32, 10:44PM", "2 word 28s", "2 word 3f2b8c1e-", "5  X-Trial")
	wantPrefixes(t, r.libraryComparisons, "1 4 36", "2 parse parse")
	if !slices.Equal(r.comparisons, []string{"2 word gold"}) {
		t.Errorf("its own comparisons: %q", r.comparisons)
	}
	wantPrefixes(t, s.trace("/checks/member?name=ab&age=3&plan=x&code=y").requirements,
		"3 2 5..", "3 3 18..", `1 x ^(free|a\.b)$`, "1 y ^[-+]?[0-9]+")
	if r := s.trace("/checks/member?name=abcde&age=18&plan=a.b&code=7"); r.status != 200 || len(r.requirements) > 0 {
		t.Errorf("a valid request: %+v", r)
	}
}

func TestDeclaredRoutesAreDescribed(t *testing.T) {
	s := start(t, libraries(t))
	s.ask(frameDescribe, constants)
	if want := []string{"GET /checks/member", "GET /checks/parse", "DELETE /checks/old/:id"}; !slices.Equal(s.routes[:3], want) {
		t.Errorf("\n got %q\nwant %q", s.routes, want)
	}
}
