// The answer to a request for Health: where coverage is lost, and what the user can do about it.

package agent

import (
	"sync/atomic"
	"time"
)

const (
	gapLostWork = 1
	maxGaps     = 64
	watchTime   = 10 * time.Second

	lostWorkAdvice = "The agent follows `go` statements, timers and channels, but not a queue in a slice or a list, or a batch. " +
		"Send each item through a channel, or start a goroutine for it."
)

// A gap is an item of the Health frame.
type gap struct {
	kind         uint8
	name, advice string
	count        uint64
}

// watchEnd turns the counting of lost work off again, because it slows the service down.
var watchEnd atomic.Pointer[time.Timer]

func (instrumented) gaps() (gaps []gap) {
	if earlier := watchEnd.Swap(time.AfterFunc(watchTime, func() { watchStrays(false) })); earlier != nil {
		earlier.Stop()
	}
	watchStrays(true)
	for _, known := range libraryGaps() {
		gaps = append(gaps, gap{kind: known.Kind, name: known.Name, advice: known.Advice})
	}
	eachStray(func(stack []uintptr, count uint64) {
		gaps = append(gaps, gap{gapLostWork, startFunction(stack), lostWorkAdvice, count})
	})
	return gaps[:min(len(gaps), maxGaps)]
}

// startFunction names a goroutine by its outermost frame outside the runtime and sync.WaitGroup.
func startFunction(stack []uintptr) (name string) {
	for _, frame := range framesAt(stack) {
		if owner := packageOf(frame.Function); owner != "runtime" && owner != "sync" {
			name = frame.Function
		}
	}
	return name
}

// health returns a frame whose counts are those since this link's previous one.
func (l *link) health() []byte {
	gaps := l.program.gaps()
	totals := make([]uint64, len(gaps))
	for i := range gaps {
		totals[i] = gaps[i].count
		if i < len(l.gapCounts) {
			gaps[i].count -= l.gapCounts[i]
		}
	}
	l.gapCounts = totals
	return appendHealth(nil, gaps)
}
