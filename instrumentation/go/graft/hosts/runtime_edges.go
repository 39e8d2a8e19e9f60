//go:build ignore

// What probes call: the list of instrumented packages, and the hit counts of one span.

package runtime

import (
	"internal/runtime/atomic"
	_ "unsafe"
)

// spanfuzzPackage owns the edge indices from first on. Packages register as they are initialised,
// which happens one at a time.
type spanfuzzPackage struct {
	first        uint32
	sites, names string
	constants    string
	previous     *spanfuzzPackage
}

var (
	spanfuzzPackages       atomic.Pointer[spanfuzzPackage]
	spanfuzzEdges          atomic.Uint32
	spanfuzzSkipped        atomic.Uint32
	spanfuzzMainImportPath = "main"
)

//go:linkname spanfuzzRegister
func spanfuzzRegister(mainPath string, edges uint32, sites, names, constants string) uint32 {
	if mainPath != "" {
		spanfuzzMainImportPath = mainPath
	}
	p := new(spanfuzzPackage)
	p.first, p.sites, p.names, p.previous = spanfuzzEdges.Load(), sites, names, spanfuzzPackages.Load()
	p.constants = constants
	spanfuzzPackages.Store(p)
	spanfuzzEdges.Store(p.first + edges)
	return p.first
}

//go:linkname spanfuzzConstants
func spanfuzzConstants() (frames []string) {
	for p := spanfuzzPackages.Load(); p != nil; p = p.previous {
		frames = append(frames, p.constants)
	}
	return frames
}

//go:linkname spanfuzzSkip
func spanfuzzSkip() { spanfuzzSkipped.Add(1) }

//go:linkname spanfuzzCensus
func spanfuzzCensus() (edges, skipped uint32) { return spanfuzzEdges.Load(), spanfuzzSkipped.Load() }

//go:linkname spanfuzzMainPath
func spanfuzzMainPath() string { return spanfuzzMainImportPath }

//go:linkname spanfuzzPackageOf
func spanfuzzPackageOf(index uint32) (first uint32, sites, names string) {
	p := spanfuzzPackages.Load()
	for p.first > index {
		p = p.previous
	}
	return p.first, p.sites, p.names
}

type spanfuzzHit struct{ index, count uint32 }

// spanfuzzHits is an open-addressed table, at most half full, that remembers the order of insertion.
// Its size follows the edges that spans touch, not the edges that exist.
type spanfuzzHits struct {
	slots []spanfuzzHit
	order []uint32
	used  int
}

const (
	spanfuzzMaxEdges = 500_000
	spanfuzzMaxCount = 255
)

//go:linkname spanfuzzNewHits
func spanfuzzNewHits(capacity int) *spanfuzzHits {
	hits := new(spanfuzzHits)
	hits.slots, hits.order = make([]spanfuzzHit, 2*capacity), make([]uint32, capacity)
	return hits
}

// find returns the slot that holds index, or the free one where it belongs.
func (hits *spanfuzzHits) find(index uint32) uint32 {
	mask := uint32(len(hits.slots) - 1)
	at := uint32(uint64(index)*0x9e3779b97f4a7c15>>40) & mask
	for hits.slots[at].count != 0 && hits.slots[at].index != index {
		at = (at + 1) & mask
	}
	return at
}

func (hits *spanfuzzHits) insert(at uint32, hit spanfuzzHit) {
	hits.slots[at] = hit
	hits.order[hits.used] = at
	hits.used++
}

func (hits *spanfuzzHits) grown() *spanfuzzHits {
	larger := spanfuzzNewHits(2 * len(hits.order))
	for _, at := range hits.order {
		larger.insert(larger.find(hits.slots[at].index), hits.slots[at])
	}
	return larger
}

// spanfuzzSaturated caches the indices of edges whose counts have reached their limit. A probe that finds its edge here
// calls nothing, which keeps hot loops fast. An edge's slot is the low byte of its number within its package.
type spanfuzzSaturated [256]uint32

// spanfuzzNoneSaturated is never written. Only its first slot could be mistaken for edge 0.
var spanfuzzNoneSaturated = spanfuzzSaturated{^uint32(0)}

// spanfuzzEnter is called at a function's entry. The function keeps the result for its probes and taps.
//
//go:linkname spanfuzzEnter
//go:nosplit
func spanfuzzEnter(first, edge uint32) *spanfuzzLocal {
	local := &getg().spanfuzz
	if saturated := local.saturated; saturated != nil {
		if saturated[uint8(edge)] != first+edge {
			spanfuzzProbe(first, edge)
		}
	} else if local.cell == nil && spanfuzzWatching.Load() {
		spanfuzzCountStray()
	}
	return local
}

//go:linkname spanfuzzProbe
func spanfuzzProbe(first, edge uint32) {
	local := &getg().spanfuzz
	cell := local.cell
	if cell == nil {
		return
	}
	shared := cell.shared
	if shared {
		cell.lock()
	}
	if cell.hits == nil {
		local.saturated, local.asks = nil, false
	} else if cell.count(first+edge) == spanfuzzMaxCount {
		if cell.saturated == nil {
			cell.saturated = new(spanfuzzSaturated)
			*cell.saturated = spanfuzzNoneSaturated
		}
		cell.saturated[uint8(edge)], local.saturated = first+edge, cell.saturated
	}
	if shared {
		cell.locked.Store(0)
	}
}

func (cell *spanfuzzCell) lock() {
	for !cell.locked.CompareAndSwap(0, 1) {
		Gosched()
	}
}

// count returns the edge's new count.
func (cell *spanfuzzCell) count(index uint32) uint32 {
	hits := cell.hits
	at := hits.find(index)
	slot := &hits.slots[at]
	switch {
	case slot.count == 0 && hits.used < spanfuzzMaxEdges:
		hits.insert(at, spanfuzzHit{index, 1})
		if hits.used == len(hits.order) {
			cell.hits = hits.grown()
		}
	case slot.count != 0 && slot.count < spanfuzzMaxCount:
		slot.count++
	}
	return slot.count
}

//go:linkname spanfuzzSwapHits
func spanfuzzSwapHits(cell *spanfuzzCell, next *spanfuzzHits) (hits *spanfuzzHits, used int) {
	cell.lock()
	hits, cell.hits = cell.hits, next
	if cell.saturated != nil {
		*cell.saturated = spanfuzzNoneSaturated
	}
	cell.locked.Store(0)
	return hits, hits.used
}

//go:linkname spanfuzzCountHits
func spanfuzzCountHits(cell *spanfuzzCell) (used int) {
	cell.lock()
	if cell.hits != nil {
		used = cell.hits.used
	}
	cell.locked.Store(0)
	return used
}

//go:linkname spanfuzzDrainHits
func spanfuzzDrainHits(hits *spanfuzzHits, into []spanfuzzHit) {
	for i, at := range hits.order[:hits.used] {
		into[i], hits.slots[at] = hits.slots[at], spanfuzzHit{}
	}
	hits.used = 0
}
