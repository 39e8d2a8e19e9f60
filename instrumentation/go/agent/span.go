// A span: the work done for one tagged request, from its handler's start to its last task's end.

package agent

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	maxLingering = 16384
	maxCalls     = 256
	maxLogs      = 16
	maxPanics    = 4
	maxMessage   = 2 << 10
	maxStack     = 16 << 10
)

type phase uint8

const (
	handling phase = iota
	lingering
	closed
)

// A span with no link has no subscriber: it reports nothing, and only passes its tag on, if it has one.
type span struct {
	tag    tag
	id     uint64
	link   *link
	linger time.Duration
	cell   cell
	// answer is the status of a protocol that has its own, also when it runs over HTTP.
	answer atomic.Int32

	mu        sync.Mutex
	phase     phase
	buffer    *hitBuffer
	effects   effects
	errorSite errorSite
	payloads  []*payload
	expiry    *time.Timer
}

var (
	lingeringSpans atomic.Int32
	lastID         atomic.Uint64
)

// newID names a span or a call.
func newID() uint64 {
	for {
		if id := lastID.Add(1); id != 0 {
			return id
		}
	}
}

// openSpan makes this goroutine work for the tag, until Finish. An untagged request has the zero tag,
// and gets a span only if it counts toward the total.
func openSpan(t tag) *span {
	if running == nil {
		return nil
	}
	if t.call == 0 && !running.total.counting {
		detach()
		return nil
	}
	s := &span{tag: t, linger: maxLinger}
	if l := running.subscribers()[t.prefix]; l != nil && t.call != 0 {
		s.link, s.id, s.linger = l, newID(), l.linger
	}
	var table hitTable
	if s.link != nil || running.total.counting {
		s.buffer = takeHitBuffer()
		table = s.buffer.table
	}
	s.cell = attach(unsafe.Pointer(s), table, int64(s.linger), s.asks(asksComparisons))
	return s
}

func (s *span) asks(flag uint8) bool { return s != nil && s.link != nil && s.tag.flags&flag != 0 }

// nextTag is for a call. With no subscriber, the tag is passed on as it came.
func (s *span) nextTag() tag {
	t := s.tag
	if s.link != nil {
		t.call = newID()
	}
	return t
}

func currentSpan() *span { return (*span)(attachedSpan()) }

// Finish sends the first report, on the goroutine that opened the span.
func (s *span) Finish(status int) {
	detach()
	if answer := s.answer.Load(); answer != 0 {
		status = int(answer)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.phase != handling:
	case liveTasks(s.cell) > 0 && admit(&lingeringSpans, maxLingering):
		s.phase = lingering
		s.publish(flagMore, status)
		s.expiry = time.AfterFunc(s.linger, s.end)
	default:
		s.shut(status)
	}
}

// idle is the runtime's word that a span's last task has ended.
func idle(owner unsafe.Pointer) {
	s := (*span)(owner)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == lingering && liveTasks(s.cell) == 0 {
		s.shut(0)
	}
}

// end closes the span whatever still runs: its time is up, or the process's is.
func (s *span) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase != closed {
		s.shut(0)
	}
}

// shut sends the span's last report.
func (s *span) shut(status int) {
	var flags uint8
	if s.phase == lingering {
		flags = flagLate
		s.expiry.Stop()
		lingeringSpans.Add(-1)
	}
	s.phase = closed
	closeCell(s.cell)
	s.publish(flags, status)
}

func (s *span) publish(flags uint8, status int) {
	if s.buffer == nil {
		return
	}
	var next *hitBuffer
	if flags == flagMore {
		next = takeHitBuffer()
	}
	if status < 500 {
		s.effects.panics = slices.DeleteFunc(s.effects.panics, func(p panicRecord) bool { return p.handled })
	}
	s.effects.payloads = s.takePayloads(flags == flagMore)
	hits := s.buffer.collect(s.cell, next)
	if running.total.counting {
		running.total.add(hits)
	}
	if s.link != nil {
		if status >= 500 {
			s.effects.errorSites = []errorSiteRecord{s.errorSite.describe(status, len(hits))}
		}
		s.link.submit(&report{s.tag.serial, s.tag.call, s.id, flags, status, hits, s.effects})
	}
	hitBuffers.Put(s.buffer)
	s.buffer, s.effects = next, effects{}
}

// note adds a record to one of the span's lists, if there is room.
func note[T any](s *span, list *[]T, limit int, record T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase != closed && len(*list) < limit {
		*list = append(*list, record)
	}
}

// clip cuts a text to fit, and copies it: loggers reuse their buffers, even behind strings.
func clip(text string, limit int) string { return strings.Clone(text[:min(len(text), limit)]) }
