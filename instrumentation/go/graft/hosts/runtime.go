//go:build ignore

// The goroutine's side of a span: which span it works for, and who inherits that.
//
// Only the runtime can reach a goroutine's fields. Its code is also hidden from the race detector, so
// probes neither raise reports nor mask the service's own races. The agent and the probes link to
// these functions by name; agent/runtime.go describes them.

package runtime

import (
	"internal/runtime/atomic"
	"internal/stringslite"
	"unsafe"
)

// spanfuzzCell is what the goroutines of one span point at. Cells are never reused, so a task that
// outlives its span cannot be charged to another.
type spanfuzzCell struct {
	hits   *spanfuzzHits // nil while nothing is recorded
	span   unsafe.Pointer
	linger int64
	tasks  atomic.Int32
	closed atomic.Bool
	locked atomic.Uint32
	shared bool // set before a second goroutine can see the cell; until then hits needs no lock
	asks   bool // for comparisons

	saturated *spanfuzzSaturated // nil until an edge's count has reached its limit
}

// spanfuzzUntagged is the cell of every request that has no tag. It tells their work from work that was lost.
var spanfuzzUntagged spanfuzzCell

// spanfuzzLocal is part of each goroutine. Probes and taps read its first two fields, as rewrite/support.go.txt
// declares them, so a worker's loop sees each new span at once.
type spanfuzzLocal struct {
	saturated *spanfuzzSaturated // nil while nothing is recorded
	asks      bool

	role   uint8
	adopts bool          // the received item's span
	cell   *spanfuzzCell // whom it works for
	task   *spanfuzzCell // who waits for it

	received   spanfuzzItem
	lastBuffer uintptr // the latest buffered channel that it received from
}

// The roles of a goroutine, once that is known.
const (
	spanfuzzWorker  = 1 + iota // may take on the span of a channel's item
	spanfuzzHandler            // serves a request, a connection or the runtime
)

func (local *spanfuzzLocal) workFor(cell *spanfuzzCell) {
	local.cell, local.saturated, local.asks = cell, nil, false
	if cell != nil && cell.hits != nil {
		local.saturated, local.asks = &spanfuzzNoneSaturated, cell.asks
	}
}

func spanfuzzMayBeWorker(gp *g) bool {
	if gp.spanfuzz.role == 0 {
		gp.spanfuzz.role = spanfuzzWorker
		const mainGoroutine = 1
		if gp.goid != mainGoroutine && spanfuzzIsPlumbing(funcname(findfunc(gp.gopc))) {
			gp.spanfuzz.role = spanfuzzHandler
		}
	}
	return gp.spanfuzz.role == spanfuzzWorker
}

// spanfuzzAgent is all nil in a program without net/http.
var spanfuzzAgent struct {
	start     func()
	idle      func(span unsafe.Pointer)
	recovered func(value any)
	dying     func(panicked any)
}

//go:linkname spanfuzzInstall
func spanfuzzInstall(start func(), idle func(unsafe.Pointer), recovered, dying func(any)) {
	spanfuzzAgent.start, spanfuzzAgent.idle = start, idle
	spanfuzzAgent.recovered, spanfuzzAgent.dying = recovered, dying
}

func spanfuzzStart() {
	spanfuzzUntagged.closed.Store(true)
	if spanfuzzAgent.start != nil {
		spanfuzzAgent.start()
	}
}

//go:linkname spanfuzzRandom
func spanfuzzRandom() uint64 { return rand() }

//go:linkname spanfuzzAttach
func spanfuzzAttach(span unsafe.Pointer, hits *spanfuzzHits, linger int64, asks bool) *spanfuzzCell {
	cell := new(spanfuzzCell)
	cell.span, cell.hits, cell.linger, cell.asks = span, hits, linger, asks
	spanfuzzServe(cell)
	return cell
}

//go:linkname spanfuzzDetach
func spanfuzzDetach() { spanfuzzServe(&spanfuzzUntagged) }

func spanfuzzServe(cell *spanfuzzCell) {
	local := &getg().spanfuzz
	local.role = spanfuzzHandler
	local.workFor(cell)
}

//go:linkname spanfuzzClose
func spanfuzzClose(cell *spanfuzzCell) { cell.closed.Store(true) }

//go:linkname spanfuzzTasks
func spanfuzzTasks(cell *spanfuzzCell) int32 { return cell.tasks.Load() }

//go:linkname spanfuzzCurrent
func spanfuzzCurrent() unsafe.Pointer {
	if cell := getg().spanfuzz.cell; cell != nil && !cell.closed.Load() {
		return cell.span
	}
	return nil
}

// spanfuzzPlumbing lists the functions whose goroutines and timers serve a connection, a pool or the
// process, and not the request that happened to start them.
var spanfuzzPlumbing = [...]string{
	"runtime.", "context.", "net.", "net/http.", "net/http/internal/", "crypto/tls.", "database/sql.",
	"os/signal.", "unique.", "golang.org/x/net/http2.", "google.golang.org/grpc.", "google.golang.org/grpc/internal/",
	"github.com/eclipse/paho", "github.com/valyala/fasthttp.", "github.com/jackc/",
}

func spanfuzzIsPlumbing(function string) bool {
	for _, prefix := range &spanfuzzPlumbing {
		if stringslite.HasPrefix(function, prefix) {
			// These run the handler in a goroutine of its own.
			return function != "net/http.(*timeoutHandler).ServeHTTP" &&
				!stringslite.HasPrefix(function, "github.com/valyala/fasthttp.TimeoutWithCodeHandler")
		}
	}
	return false
}

// spanfuzzInherit runs on the system stack for each new goroutine. A coroutine (iter.Pull) runs only
// while its caller waits, so it shares the span without being a task.
func spanfuzzInherit(child, parent *g, creator uintptr, coroutine bool) {
	cell := parent.spanfuzz.cell
	if cell == nil {
		return
	}
	if cell.closed.Load() || spanfuzzIsPlumbing(funcname(findfunc(creator))) {
		child.spanfuzz.workFor(&spanfuzzUntagged)
		return
	}
	cell.shared = true
	child.spanfuzz.workFor(cell)
	if !coroutine {
		cell.tasks.Add(1)
		child.spanfuzz.task = cell
	}
}

//go:linkname spanfuzzPromiseTask
func spanfuzzPromiseTask(cell *spanfuzzCell) {
	cell.shared = true
	cell.tasks.Add(1)
}

//go:linkname spanfuzzBeginTask
func spanfuzzBeginTask(cell *spanfuzzCell) {
	local := &getg().spanfuzz
	local.workFor(cell)
	local.task = cell
}

//go:linkname spanfuzzGoexit
func spanfuzzGoexit() {
	local := &getg().spanfuzz
	if cell := local.task; cell != nil {
		local.workFor(nil)
		local.task = nil
		cell.endTask()
	}
}

func (cell *spanfuzzCell) endTask() {
	if cell.tasks.Add(-1) == 0 {
		spanfuzzAgent.idle(cell.span)
	}
}

// spanfuzzTimer is a time.AfterFunc that counts as a task until it first fires or is stopped.
type spanfuzzTimer struct {
	cell  *spanfuzzCell
	run   func()
	spent atomic.Uint32
}

//go:linkname spanfuzzBindTimer
func spanfuzzBindTimer(delay int64, run func()) any {
	cell := getg().spanfuzz.cell
	if cell == nil || cell.closed.Load() || delay > cell.linger {
		return nil
	}
	if pc, _, _, ok := Caller(2); !ok || spanfuzzIsPlumbing(FuncForPC(pc).Name()) {
		return nil
	}
	spanfuzzPromiseTask(cell)
	timer := new(spanfuzzTimer)
	timer.cell, timer.run = cell, run
	return timer
}

//go:linkname spanfuzzAdoptTimer
func spanfuzzAdoptTimer(bound any) func() {
	timer := bound.(*spanfuzzTimer)
	if timer.spent.CompareAndSwap(0, 1) {
		spanfuzzBeginTask(timer.cell)
	}
	return timer.run
}

func spanfuzzStopTimer(bound any) {
	if timer, ok := bound.(*spanfuzzTimer); ok && timer.spent.CompareAndSwap(0, 1) {
		timer.cell.endTask()
	}
}

//go:linkname spanfuzzPanicking
func spanfuzzPanicking() (value any, unwinding bool) {
	if p := getg()._panic; p != nil && !p.recovered {
		return p.arg, true
	}
	return nil, false
}

func spanfuzzRecovered(value any) {
	if spanfuzzCurrent() != nil {
		spanfuzzAgent.recovered(value)
	}
}

func spanfuzzDying(panicked any) {
	if spanfuzzAgent.dying != nil {
		spanfuzzAgent.dying(panicked)
	}
}

// spanfuzzPort is what the hooks in libraries call; see port.go.
var spanfuzzPort any

//go:linkname spanfuzzInstallPort
func spanfuzzInstallPort(port any) { spanfuzzPort = port }

//go:linkname spanfuzzFetchPort
func spanfuzzFetchPort() any { return spanfuzzPort }

// spanfuzzLogger is the agent's log hook. Loggers call it through the runtime, because they cannot
// know whether the program holds the agent.
var spanfuzzLogger func(level uint8, message string)

//go:linkname spanfuzzInstallLogger
func spanfuzzInstallLogger(logger func(uint8, string)) { spanfuzzLogger = logger }

//go:linkname spanfuzzRecording
func spanfuzzRecording() bool {
	cell := getg().spanfuzz.cell
	return cell != nil && cell.hits != nil
}

//go:linkname spanfuzzLog
func spanfuzzLog(level uint8, message string) {
	if spanfuzzRecording() {
		spanfuzzLogger(level, message)
	}
}

// spanfuzzErrorHook is the agent's hook for a 5xx status, which packages reach as loggers reach theirs.
var spanfuzzErrorHook func(status int, written bool)

//go:linkname spanfuzzInstallErrorHook
func spanfuzzInstallErrorHook(hook func(int, bool)) { spanfuzzErrorHook = hook }

//go:linkname spanfuzzErrorStatus
func spanfuzzErrorStatus(status int, written bool) {
	if spanfuzzRecording() {
		spanfuzzErrorHook(status, written)
	}
}
