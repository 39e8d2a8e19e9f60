//go:build ignore

// What keeps the agent from attributing work: goroutines that run instrumented code for no request, and libraries
// that have no hook.

package runtime

import (
	"internal/runtime/atomic"
	_ "unsafe"
)

// spanfuzzStray counts the instrumented functions that goroutines of one start function entered for no request.
type spanfuzzStray struct {
	start atomic.Uintptr
	count atomic.Uint64
	stack atomic.Pointer[[]uintptr]
}

var (
	spanfuzzWatching atomic.Bool
	spanfuzzStrays   [48]spanfuzzStray
)

//go:linkname spanfuzzWatch
func spanfuzzWatch(on bool) { spanfuzzWatching.Store(on) }

func spanfuzzCountStray() {
	start := getg().startpc
	for i := range spanfuzzStrays {
		stray := &spanfuzzStrays[i]
		if stray.start.Load() == 0 && stray.start.CompareAndSwap(0, start) {
			stack := make([]uintptr, 256)
			kept := new([]uintptr)
			*kept = stack[:Callers(1, stack)]
			stray.stack.Store(kept)
		}
		if stray.start.Load() == start {
			stray.count.Add(1)
			return
		}
	}
}

// spanfuzzEachStray gives the stack at which each was first seen, and its count so far.
//
//go:linkname spanfuzzEachStray
func spanfuzzEachStray(visit func(stack []uintptr, count uint64)) {
	for i := range spanfuzzStrays {
		if stack := spanfuzzStrays[i].stack.Load(); stack != nil {
			visit(*stack, spanfuzzStrays[i].count.Load())
		}
	}
}

// spanfuzzGap is an item of the protocol's Health frame. Packages add theirs as they are initialised.
type spanfuzzGap = struct {
	Kind         uint8
	Name, Advice string
}

var spanfuzzGapList []spanfuzzGap

//go:linkname spanfuzzAddGap
func spanfuzzAddGap(kind uint8, name, advice string) {
	spanfuzzGapList = append(spanfuzzGapList, spanfuzzGap{kind, name, advice})
}

//go:linkname spanfuzzGaps
func spanfuzzGaps() []spanfuzzGap { return spanfuzzGapList }
