// The program's edges: their keys, and the pooled buffers that count their hits.

package agent

import (
	"slices"
	"strings"
	"sync"
)

// A hit has the layout of the runtime's spanfuzzHit.
type hit struct{ index, count uint32 }

type key struct {
	index                 uint32
	file, function        string
	line, column, ordinal uint32
	implicit              bool
}

// A program is what a link needs to know of the instrumented code.
type program interface {
	census() (edges, skipped uint32)
	keyOf(index uint32) key
	// constants returns whole frames, by package.
	constants() []string
	// gaps has each in the same place every time, with its count since the process began.
	gaps() []gap
}

type instrumented struct{}

func (instrumented) census() (edges, skipped uint32) { return edgeCensus() }

func (instrumented) constants() []string { return constantFrames() }

// keyOf reads the tables that package rewrite generates.
func (instrumented) keyOf(index uint32) key {
	const siteSize = 16
	first, sites, names := packageOfEdge(index)
	site := sites[(index-first)*siteSize:]
	field := func(n int) uint32 { return uint32(bigEndian(site[4*n:][:4])) }
	file, rest, _ := strings.Cut(names[field(0):], "\x00")
	function, _, _ := strings.Cut(rest, "\x00")
	return key{index, file, function, field(1), field(2), field(3) / 2, field(3)%2 == 1}
}

// An edgeSet has a bit for each edge.
type edgeSet []uint64

// add tells whether the edge is new.
func (set *edgeSet) add(index uint32) bool {
	word, bit := int(index/64), uint64(1)<<(index%64)
	if word >= len(*set) {
		*set = append(*set, make([]uint64, word+1-len(*set))...)
	}
	fresh := (*set)[word]&bit == 0
	(*set)[word] |= bit
	return fresh
}

// A hitBuffer is a table, and the room to drain it into. Both keep the size that they grew to.
type hitBuffer struct {
	table   hitTable
	drained []hit
}

var hitBuffers sync.Pool

func takeHitBuffer() *hitBuffer {
	if buffer, ok := hitBuffers.Get().(*hitBuffer); ok {
		return buffer
	}
	return &hitBuffer{table: newHitTable(128)}
}

// collect returns what the cell has counted in this buffer, and lets it go on in next.
func (b *hitBuffer) collect(c cell, next *hitBuffer) []hit {
	var nextTable hitTable
	if next != nil {
		nextTable = next.table
	}
	table, used := swapHitTable(c, nextTable)
	b.table, b.drained = table, slices.Grow(b.drained[:0], used)[:used]
	drainHitTable(table, b.drained)
	return b.drained
}
