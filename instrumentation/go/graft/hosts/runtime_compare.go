//go:build ignore

// What taps call. The operands go on to the agent only if this goroutine's span asked for them.

package runtime

import "unsafe"

// spanfuzzComparer may not keep the texts: they can lie on the caller's stack.
var spanfuzzComparer func(span unsafe.Pointer, site uint32, class uint8, a, b uint64, left, right string)

// spanfuzzRequirer may not keep them either.
var spanfuzzRequirer func(span unsafe.Pointer, kind uint8, value, expected string)

//go:linkname spanfuzzInstallComparer
func spanfuzzInstallComparer(
	comparer func(unsafe.Pointer, uint32, uint8, uint64, uint64, string, string),
	requirer func(unsafe.Pointer, uint8, string, string),
) {
	spanfuzzComparer, spanfuzzRequirer = comparer, requirer
}

// spanfuzzLocalState is what a function of a dependency starts with, since it has no edge to count.
//
//go:linkname spanfuzzLocalState
func spanfuzzLocalState() *spanfuzzLocal { return &getg().spanfuzz }

//go:linkname spanfuzzAsks
func spanfuzzAsks() bool { return getg().spanfuzz.asks }

//go:linkname spanfuzzRequire
func spanfuzzRequire(kind uint8, value, expected string) {
	if cell := getg().spanfuzz.cell; cell != nil && cell.asks && !cell.closed.Load() {
		spanfuzzRequirer(cell.span, kind, value, expected)
	}
}

//go:linkname spanfuzzCompare
func spanfuzzCompare(site uint32, class uint8, a, b uint64, left, right string) {
	if cell := getg().spanfuzz.cell; cell != nil && cell.asks && !cell.closed.Load() {
		spanfuzzComparer(cell.span, site, class, a, b, left, right)
	}
}

// spanfuzzSites counts the places that compare. Packages take theirs as they are initialised.
var spanfuzzSites uint32

//go:linkname spanfuzzTakeSites
func spanfuzzTakeSites(count uint32) (first uint32) {
	spanfuzzSites += count
	return spanfuzzSites - count
}
