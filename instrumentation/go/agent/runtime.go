// The functions that graft/hosts adds to the runtime. They exist only in an instrumented build.

package agent

import "unsafe"

type (
	// A cell ties goroutines to a span. New goroutines inherit it, and count as its tasks.
	cell unsafe.Pointer
	// A hitTable counts the edges that a cell's goroutines run.
	hitTable unsafe.Pointer
)

//go:linkname installAgent runtime.spanfuzzInstall
func installAgent(start func(), idle func(span unsafe.Pointer), recovered, dying func(any))

//go:linkname installLogger runtime.spanfuzzInstallLogger
func installLogger(func(level uint8, message string))

//go:linkname installErrorHook runtime.spanfuzzInstallErrorHook
func installErrorHook(func(status int, written bool))

//go:linkname installComparer runtime.spanfuzzInstallComparer
func installComparer(
	compared func(span unsafe.Pointer, site uint32, class uint8, a, b uint64, left, right string),
	required func(span unsafe.Pointer, kind uint8, value, expected string),
)

//go:linkname installPort runtime.spanfuzzInstallPort
func installPort(port any)

// promiseTask counts a task that a goroutine which did not inherit the cell will begin, and end.
//
//go:linkname promiseTask runtime.spanfuzzPromiseTask
func promiseTask(cell)

//go:linkname beginTask runtime.spanfuzzBeginTask
func beginTask(cell)

//go:linkname endTask runtime.spanfuzzGoexit
func endTask()

// attach gives this goroutine a new cell. With no table, it records nothing.
//
//go:linkname attach runtime.spanfuzzAttach
func attach(span unsafe.Pointer, table hitTable, linger int64, asksComparisons bool) cell

// detach makes this goroutine work for an untagged request.
//
//go:linkname detach runtime.spanfuzzDetach
func detach()

// closeCell makes the goroutines that still hold a cell act as if they had none.
//
//go:linkname closeCell runtime.spanfuzzClose
func closeCell(cell)

//go:linkname liveTasks runtime.spanfuzzTasks
func liveTasks(cell) int32

//go:linkname attachedSpan runtime.spanfuzzCurrent
func attachedSpan() unsafe.Pointer

// panicking tells a deferred function why it runs. After runtime.Goexit, the value is nil.
//
//go:linkname panicking runtime.spanfuzzPanicking
func panicking() (value any, unwinding bool)

// watchStrays turns on or off the counting of instrumented code that runs for no request.
//
//go:linkname watchStrays runtime.spanfuzzWatch
func watchStrays(on bool)

//go:linkname eachStray runtime.spanfuzzEachStray
func eachStray(visit func(stack []uintptr, count uint64))

// libraryGaps lists the libraries that have no hook.
//
//go:linkname libraryGaps runtime.spanfuzzGaps
func libraryGaps() []struct {
	Kind         uint8
	Name, Advice string
}

// newHitTable needs a capacity that is a power of two.
//
//go:linkname newHitTable runtime.spanfuzzNewHits
func newHitTable(capacity int) hitTable

// swapHitTable takes a cell's table away from its probes, and gives them the next one, or none.
//
//go:linkname swapHitTable runtime.spanfuzzSwapHits
func swapHitTable(c cell, next hitTable) (table hitTable, used int)

// countHits tells how many distinct edges a cell has run so far.
//
//go:linkname countHits runtime.spanfuzzCountHits
func countHits(cell) int

// drainHitTable empties a table, in order of first hit.
//
//go:linkname drainHitTable runtime.spanfuzzDrainHits
func drainHitTable(table hitTable, into []hit)

//go:linkname edgeCensus runtime.spanfuzzCensus
func edgeCensus() (edges, skipped uint32)

//go:linkname packageOfEdge runtime.spanfuzzPackageOf
func packageOfEdge(index uint32) (first uint32, sites, names string)

//go:linkname constantFrames runtime.spanfuzzConstants
func constantFrames() []string

//go:linkname mainImportPath runtime.spanfuzzMainPath
func mainImportPath() string

//go:linkname randomID runtime.spanfuzzRandom
func randomID() uint64
