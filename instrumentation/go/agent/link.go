// One subscriber's queue. Requests append to it and never wait for the socket. It is bounded: reports
// and answers by limits, and keys and descriptions by being sent once.

package agent

import (
	"io"
	"sync"
	"time"
)

const (
	maxQueuedReports = 4 << 20
	maxQueuedAnswers = 1 << 20
	// A link writes at most once in batchTime, so a lone report leaves at once and a stream is batched.
	batchTime = time.Millisecond
	// Even with very long names, so many keys fit in a frame.
	keysPerFrame = 256
	// A buffer that grew past this in a burst is not kept.
	maxIdleBuffer = 256 << 10
)

// A load is the bytes that wait, by the limit that they count toward.
type load struct{ reports, answers, descriptions int }

type link struct {
	program program
	linger  time.Duration
	wake    chan struct{}
	// Only the link's reader uses these.
	constantsSent bool
	totalSent     edgeSet
	gapCounts     []uint64

	mu              sync.Mutex
	queue           []byte
	queued, writing load
	scratch         []byte
	keySent         edgeSet
	dropped         uint64
	stopped         bool
}

func newLink(p program, service, build string, linger time.Duration) *link {
	l := &link{program: p, linger: linger, wake: make(chan struct{}, 1)}
	edges, _ := p.census()
	l.enqueue(appendHello(nil, service, edges, build), &l.queued.answers)
	return l
}

// submit queues a report behind the keys that it needs, or drops it.
func (l *link) submit(r *report) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return
	}
	frame := appendReport(l.scratch, r)
	l.scratch = recycle(frame)
	if l.queued.reports+l.writing.reports+len(frame) > maxQueuedReports {
		l.dropped++
		return
	}
	l.queueKeys(r.hits)
	l.enqueue(frame, &l.queued.reports)
}

func (l *link) queueKeys(hits []hit) {
	var keys []key
	for _, h := range hits {
		if !l.keySent.add(h.index) {
			continue
		}
		if keys = append(keys, l.program.keyOf(h.index)); len(keys) == keysPerFrame {
			l.queue, keys = appendKeys(l.queue, keys), keys[:0]
		}
	}
	if len(keys) > 0 {
		l.queue = appendKeys(l.queue, keys)
	}
}

func (l *link) answerSync(serial uint64) bool {
	l.mu.Lock()
	dropped := l.dropped
	l.mu.Unlock()
	edges, skipped := l.program.census()
	return l.answer(appendSynced(nil, serial, dropped, edges, skipped))
}

// answer returns false for a subscriber that keeps asking and never reads.
func (l *link) answer(frame []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enqueue(frame, &l.queued.answers)
	return l.queued.answers <= maxQueuedAnswers
}

func (l *link) enqueue(frame []byte, account *int) {
	if l.queued == (load{}) {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
	l.queue = append(l.queue, frame...)
	*account += len(frame)
}

// deliver writes the queue to the socket until the link stops.
func (l *link) deliver(socket io.WriteCloser) {
	defer socket.Close()
	var batch []byte
	for range l.wake {
		l.mu.Lock()
		batch, l.queue = l.queue, recycle(batch)
		l.writing, l.queued = l.queued, load{}
		l.mu.Unlock()

		_, err := socket.Write(batch)

		l.mu.Lock()
		l.writing = load{}
		l.mu.Unlock()
		if err != nil {
			return
		}
		time.Sleep(batchTime)
	}
}

func (l *link) busy() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.stopped && (l.queued != load{} || l.writing != load{})
}

// stop frees the buffers, since lingering spans may point at the link for a while yet.
func (l *link) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped, l.queue, l.scratch, l.keySent = true, nil, nil, nil
	close(l.wake)
}

func recycle(buffer []byte) []byte {
	if cap(buffer) > maxIdleBuffer {
		return nil
	}
	return buffer[:0]
}
