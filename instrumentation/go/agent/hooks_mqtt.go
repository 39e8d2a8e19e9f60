// The messages that fuzzers have announced, because MQTT 3.1.1 has no room for a tag.

package agent

import (
	"slices"
	"sync"
	"time"
)

const (
	maxExpected = 4096
	expectTime  = 5 * time.Second
)

type expectation struct {
	digest uint64
	tag    tag
	from   *link
	since  time.Time
}

// Expectations are in order of arrival. A fuzzer publishes at once, so there are few.
type expectations struct {
	mu     sync.Mutex
	list   []expectation
	ofLink map[*link]int
}

func (e *expectations) add(next expectation) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expire(next.since)
	if e.ofLink == nil {
		e.ofLink = map[*link]int{}
	}
	if e.ofLink[next.from] < maxExpected {
		e.list = append(e.list, next)
		e.ofLink[next.from]++
	}
}

func (e *expectations) expire(now time.Time) {
	for len(e.list) > 0 && now.Sub(e.list[0].since) > expectTime {
		e.ofLink[e.list[0].from]--
		e.list = e.list[1:]
	}
}

// forget drops what a closed link expected, or it would take the tag from another's message.
func (e *expectations) forget(l *link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.list = slices.DeleteFunc(e.list, func(one expectation) bool { return one.from == l })
	delete(e.ofLink, l)
}

// take returns the zero tag for a message that nobody announced.
func (e *expectations) take(digest uint64, now time.Time) tag {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expire(now)
	at := slices.IndexFunc(e.list, func(one expectation) bool { return one.digest == digest })
	if at < 0 {
		return tag{}
	}
	found := e.list[at]
	e.list = slices.Delete(e.list, at, at+1)
	e.ofLink[found.from]--
	return found.tag
}

// MessageBaggage returns a message's own baggage if that has a tag, and else what was announced for it.
func (libraryPort) MessageBaggage(baggage []string, topic string, message []byte) []string {
	if findTag(baggage).call != 0 || len(running.subscribers()) == 0 {
		return baggage
	}
	if t := running.expected.take(digestOf(topic, message), time.Now()); t.call != 0 {
		return []string{t.baggageWith(nil)}
	}
	return nil
}

// digestOf is FNV-1a.
func digestOf(topic string, message []byte) uint64 {
	digest := uint64(0xcbf29ce484222325)
	for _, part := range [][]byte{[]byte(topic), {0}, message} {
		for _, b := range part {
			digest = (digest ^ uint64(b)) * 0x100000001b3
		}
	}
	return digest
}
