package agent

import (
	"math/rand"
	"strings"
	"testing"
)

const sampleValue = "0123456789abcdeffedcba9876543210-00000000000000c1-a5"

var sampleTag = tag{0x0123456789abcdef, 0xfedcba9876543210, 0xc1, 0xa5}

func TestFindsTheTagAnywhere(t *testing.T) {
	for _, baggage := range [][]string{
		{"spanfuzz=" + sampleValue},
		{"a=b , spanfuzz = " + sampleValue + " ;p=q,c=d"},
		{"a=b", ",,", "xspanfuzz=1,spanfuzz=" + strings.ToUpper(sampleValue)},
	} {
		if got := findTag(baggage); got != sampleTag {
			t.Errorf("%q: %v", baggage, got)
		}
		// The count is of the whole process, and rounded down. So many runs drown what earlier tests' links still do.
		if n := testing.AllocsPerRun(100_000, func() { findTag(baggage) }); n != 0 {
			t.Errorf("%q: %v allocations", baggage, n)
		}
	}
}

func TestMalformedMembersAreNoTag(t *testing.T) {
	for _, value := range []string{"", sampleValue[1:], sampleValue + "0", strings.Replace(sampleValue, "c1", "00", 1)} {
		if findTag([]string{"spanfuzz=" + value}) != (tag{}) {
			t.Errorf("accepted %q", value)
		}
	}
	for at := range sampleValue {
		for b := 0; b < 256; b++ {
			damaged := []byte(sampleValue)
			damaged[at] = byte(b)
			got := findTag([]string{"spanfuzz=" + string(damaged)})
			if got != (tag{}) && got.baggageWith(nil) != "spanfuzz="+strings.ToLower(string(damaged)) {
				t.Fatalf("read %q as %v", damaged, got)
			}
		}
	}
}

func TestPassingATagOnKeepsOtherMembers(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for round := 0; round < 1000; round++ {
		want := tag{random.Uint64(), random.Uint64(), random.Uint64() | 1, uint8(random.Intn(256))}
		header := want.baggageWith([]string{"a=b;p, spanfuzz=" + sampleValue, "spanfuzz=bad,c=d"})
		got := findTag([]string{header})
		if got != want || !strings.HasPrefix(header, "a=b;p,c=d,spanfuzz=") {
			t.Fatalf("%v became %q", want, header)
		}
	}
	if got := sampleTag.traceparent(); got != "00-"+sampleValue[:49]+"-00" {
		t.Error(got)
	}
}
