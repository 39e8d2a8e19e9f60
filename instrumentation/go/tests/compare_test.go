// Comparisons, and the answers to Describe.

package tests

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	frameDescribe                 = 3
	constants, allKeys, total     = 1, 2, 4
	asksComparisons, asksPayloads = 1, 2
)

func TestComparisonsOfATaskArriveInOrder(t *testing.T) {
	source, err := os.ReadFile("testdata/service/compare.go")
	if err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, match := range regexp.MustCompile(`// compares (.*)`).FindAllStringSubmatch(string(source), -1) {
		want = append(want, strings.Split(match[1], "; ")...)
	}
	s := start(t, racedService(t))
	unasked := s.trace("/compare?n=-7&s=word")
	s.flags = asksComparisons
	asked := s.trace("/compare?n=-7&s=word")
	if len(want) == 0 || !slices.Equal(asked.comparisons, want) {
		t.Errorf("\n got %q\nwant %q", asked.comparisons, want)
	}
	if len(unasked.comparisons) > 0 || unasked.edgeList() != asked.edgeList() {
		t.Errorf("without the flag: %+v", unasked)
	}
}

func TestComparisonsAreDistinctAndLimited(t *testing.T) {
	s := start(t, racedService(t))
	s.flags = asksComparisons
	if got := s.trace("/flood").comparisons; len(got) != 1+64 || got[0] != "1 0 5" || got[64] != "1 63 1000" {
		t.Errorf("%q", got)
	}
}

func TestConstantsAndEnumsAreDescribedOnce(t *testing.T) {
	s := start(t, racedService(t))
	s.ask(frameDescribe, constants)
	s.ask(frameDescribe, constants)
	want := "open shut size EUR USD post courier medium @ .txt | 2 -40 1440"
	if got := s.constants["example.com/service/constants.go"]; got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
	for _, set := range []string{
		"level: 1 2", "colour: red green", ": open shut", ": small large", ": EUR USD", ": post courier", ": -8 97",
	} {
		if !slices.Contains(s.enums, set) {
			t.Errorf("no %q in %q", set, s.enums)
		}
	}
}

func TestStructsThatAreDecodedAreDescribed(t *testing.T) {
	s := start(t, racedService(t))
	s.ask(frameDescribe, constants)
	for _, record := range []string{
		"main.order: size: text",
		"main.parcel:  to Due weights parts hue: main.order text time {real [main.parcel main.colour",
		": page: integer",
	} {
		if !slices.Contains(s.records, record) {
			t.Errorf("no %q in %q", record, s.records)
		}
	}
}

func TestAllKeysNameTheImplicitEdges(t *testing.T) {
	s := start(t, racedService(t))
	s.ask(frameDescribe, allKeys)
	var keys []string
	for _, key := range s.keys {
		keys = append(keys, key)
	}
	all, implicit := strings.Join(keys, "\n"), strings.Join(s.implicit, "\n")
	if strings.Count(all, " fetch ") != 5 || strings.Count(implicit, " fetch ") != 2 {
		t.Errorf("%s\nof which are implicit\n%s", all, implicit)
	}
}

func TestTheTotalCountsUntaggedWorkAndTagsNothing(t *testing.T) {
	s := start(t, racedService(t), "SPANFUZZ_TOTAL=1")
	if body, acks := s.get("/call", ""); body != "baggage: [] traceparent: []" || len(acks) > 0 {
		t.Errorf("%q, %q", body, acks)
	}
	s.trace("/timer")
	s.ask(frameDescribe, total)
	wantAll(t, strings.Join(s.total, "\n"), " fetch ", " chore ")
	first := len(s.total)
	if s.ask(frameDescribe, total); len(s.total) != first || strings.Contains(strings.Join(s.total, ""), "complain") {
		t.Errorf("%q", s.total)
	}
}
