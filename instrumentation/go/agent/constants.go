// The answer to Describe: the program's constants, its keys and the total. Each is sent once on a
// link, which bounds what they add to its queue.

package agent

import "sync"

const (
	describeConstants = 0x01
	describeKeys      = 0x02
	describeTotal     = 0x04
	describeHealth    = 0x08
)

// edgeTotal is the edges that any request has run. It stays empty without SPANFUZZ_TOTAL.
type edgeTotal struct {
	counting bool
	mu       sync.Mutex
	edges    edgeSet
}

func (t *edgeTotal) add(hits []hit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range hits {
		t.edges.add(h.index)
	}
}

// beyond returns the edges that are not in the set, and adds them to it.
func (t *edgeTotal) beyond(sent *edgeSet) (fresh []hit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for at, word := range t.edges {
		for index := uint32(64 * at); word != 0; index, word = index+1, word>>1 {
			if word&1 != 0 && sent.add(index) {
				fresh = append(fresh, hit{index: index})
			}
		}
	}
	return fresh
}

// describe runs on the link's reader. It queues a little at a time, so that no request waits for long.
func (l *link) describe(what uint8, total *edgeTotal) {
	if what&describeConstants != 0 && !l.constantsSent {
		l.constantsSent = true
		for _, frames := range l.program.constants() {
			l.queueDescription(nil, []byte(frames))
		}
	}
	if what&describeKeys != 0 {
		edges, _ := l.program.census()
		batch := make([]hit, 0, keysPerFrame)
		for index := uint32(0); index < edges; index++ {
			if batch = append(batch, hit{index: index}); len(batch) == keysPerFrame || index == edges-1 {
				l.queueDescription(batch, nil)
				batch = batch[:0]
			}
		}
	}
	if what&describeTotal != 0 {
		for fresh := total.beyond(&l.totalSent); len(fresh) > 0; {
			batch := fresh[:min(len(fresh), keysPerFrame)]
			l.queueDescription(batch, appendTotal(nil, batch))
			fresh = fresh[len(batch):]
		}
	}
}

func (l *link) queueDescription(needingKeys []hit, frames []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := len(l.queue)
	l.queueKeys(needingKeys)
	keys := len(l.queue) - before
	l.enqueue(frames, &l.queued.descriptions)
	l.queued.descriptions += keys
}
