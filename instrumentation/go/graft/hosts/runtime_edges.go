//go:build ignore

// What probes call: the list of instrumented packages, and the hit counts of one span.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

// spanfuzzOn is not 0 while the agent has a subscriber, or counts a total.
// Probes read it before they call anything.
//
//go:linkname spanfuzzOn
var spanfuzzOn uint32

//go:linkname spanfuzzSwitch
func spanfuzzSwitch(subscribers uint32) { atomic.Store(&spanfuzzOn, subscribers) }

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
// Its size follows the edges that spans touch, not the edges that exist. Its slices never change: a
// full table is replaced.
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

// spanfuzzEnter is the probe at a function's entry. The function keeps the cell for its other probes.
//
//go:linkname spanfuzzEnter
func spanfuzzEnter(index uint32) *spanfuzzCell {
	cell := getg().spanfuzzCell
	if cell == nil || cell.hits == nil {
		return nil
	}
	spanfuzzProbe(cell, index)
	return cell
}

//go:linkname spanfuzzProbe
func spanfuzzProbe(cell *spanfuzzCell, index uint32) {
	if !cell.shared {
		cell.count(index)
		return
	}
	// A saturated edge needs no lock, so tasks in a hot loop do not contend.
	hits := (*spanfuzzHits)(atomic.Loadp(unsafe.Pointer(&cell.hits)))
	if hits == nil || hits.slots[hits.find(index)].count == spanfuzzMaxCount {
		return
	}
	cell.lock()
	cell.count(index)
	cell.locked.Store(0)
}

func (cell *spanfuzzCell) lock() {
	for !cell.locked.CompareAndSwap(0, 1) {
		Gosched()
	}
}

func (cell *spanfuzzCell) count(index uint32) {
	hits := cell.hits
	if hits == nil {
		return
	}
	at := hits.find(index)
	switch slot := &hits.slots[at]; {
	case slot.count == 0 && hits.used < spanfuzzMaxEdges:
		hits.insert(at, spanfuzzHit{index, 1})
		if hits.used == len(hits.order) {
			atomicstorep(unsafe.Pointer(&cell.hits), unsafe.Pointer(hits.grown()))
		}
	case slot.count != 0 && slot.count < spanfuzzMaxCount:
		slot.count++
	}
}

//go:linkname spanfuzzSwapHits
func spanfuzzSwapHits(cell *spanfuzzCell, next *spanfuzzHits) (hits *spanfuzzHits, used int) {
	cell.lock()
	hits = cell.hits
	atomicstorep(unsafe.Pointer(&cell.hits), unsafe.Pointer(next))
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
