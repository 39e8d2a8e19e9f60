// The comparisons of a span that asked for them, from the taps that package rewrite inserts.

package agent

import (
	"math"
	"strconv"
	"strings"
	"unsafe"
)

const (
	maxComparisons = 4096
	maxPerSite     = 64
	maxOperand     = 256
	// inLibrary is set in the site of a comparison that a dependency makes. The protocol has that bit one place higher.
	inLibrary = 1 << 31
)

// A class is the protocol's kind of comparison, but for the last two, which tell how to read the bits.
const (
	classSigned   = 1
	classFloat64  = 7
	classUnsigned = 8
	classFloat32  = 9
)

// A comparison has numbers or texts. Numbers are spelt out only when they are reported.
type comparison struct {
	site        uint32
	class       uint8
	a, b        uint64
	left, right string
}

// A comparisonSet keeps each distinct comparison once, in order.
type comparisonSet struct {
	list   []comparison
	seen   map[comparison]struct{}
	ofSite map[uint32]uint8
	// counts holds how many are the service's own, and how many are of its dependencies. Each has the whole limit.
	counts [2]int
}

func compared(owner unsafe.Pointer, site uint32, class uint8, a, b uint64, left, right string) {
	if len(left) > maxOperand || len(right) > maxOperand {
		return
	}
	s := (*span)(owner)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.effects.comparisons.add(comparison{site, class, a, b, left, right})
}

// add copies the texts before it stores them, as they may lie on a stack, or in a buffer that is reused.
func (set *comparisonSet) add(c comparison) {
	count := &set.counts[c.site/inLibrary]
	if *count == maxComparisons || set.ofSite[c.site] == maxPerSite {
		return
	}
	if _, known := set.seen[c]; known {
		return
	}
	if set.seen == nil {
		set.seen, set.ofSite = map[comparison]struct{}{}, map[uint32]uint8{}
	}
	c.left, c.right = strings.Clone(c.left), strings.Clone(c.right)
	set.list, set.seen[c] = append(set.list, c), struct{}{}
	set.ofSite[c.site]++
	*count++
}

func (c comparison) wireSite() uint64 {
	return uint64(c.site&inLibrary)<<1 | uint64(c.site&^inLibrary)
}

func (c comparison) spelt() (kind uint8, left, right string) {
	switch c.class {
	case classSigned:
		return classSigned, strconv.FormatInt(int64(c.a), 10), strconv.FormatInt(int64(c.b), 10)
	case classUnsigned:
		return classSigned, strconv.FormatUint(c.a, 10), strconv.FormatUint(c.b, 10)
	case classFloat64:
		return classFloat64, decimal(math.Float64frombits(c.a), 64), decimal(math.Float64frombits(c.b), 64)
	case classFloat32:
		a, b := math.Float32frombits(uint32(c.a)), math.Float32frombits(uint32(c.b))
		return classFloat64, decimal(float64(a), 32), decimal(float64(b), 32)
	}
	return c.class, c.left, c.right
}

// decimal writes a number as JSON would, which is how the fuzzer most likely sent it.
func decimal(number float64, bits int) string {
	if size := math.Abs(number); size != 0 && (size < 1e-6 || size >= 1e21) {
		return strconv.FormatFloat(number, 'e', -1, bits)
	}
	return strconv.FormatFloat(number, 'f', -1, bits)
}
