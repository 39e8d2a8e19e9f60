// The bodies of a span's calls and statements, if its tag asked for them. They are copied as the
// service reads and writes them, so the agent never reads ahead, and never waits.

package agent

import (
	"io"
	"sync"
)

const (
	maxPayloads = 32
	maxBody     = 16 << 10
)

type payloadRecord struct {
	call                uint64
	served              bool
	protocol, operation string
	request, response   content
}

type content struct {
	mediaType string
	data      []byte
}

// A payload is filled from any goroutine. Its methods do nothing on nil, which stands for one that
// nobody asked for.
type payload struct {
	mu     sync.Mutex
	record payloadRecord
	done   bool
}

// newPayload returns nil unless the span asks, and has room.
func (s *span) newPayload(call uint64, served bool, protocol, operation string) *payload {
	if !s.asks(asksPayloads) {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.phase == closed || len(s.payloads) == maxPayloads {
		return nil
	}
	p := &payload{record: payloadRecord{call: call, served: served, protocol: protocol, operation: clip(operation, maxMessage)}}
	s.payloads = append(s.payloads, p)
	return p
}

// takePayloads leaves those that are still being filled to a later report, if there will be one.
func (s *span) takePayloads(more bool) (records []payloadRecord) {
	var open []*payload
	for _, p := range s.payloads {
		p.mu.Lock()
		if p.done || !more {
			p.done, records = true, append(records, p.record)
		} else {
			open = append(open, p)
		}
		p.mu.Unlock()
	}
	s.payloads = open
	return records
}

// edit changes the request or the response, unless the payload is complete.
func (p *payload) edit(response bool, change func(*content)) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.done:
	case response:
		change(&p.record.response)
	default:
		change(&p.record.request)
	}
}

func (p *payload) SetType(response bool, mediaType string) {
	p.edit(response, func(c *content) { c.mediaType = clip(mediaType, maxMessage) })
}

func (p *payload) Append(response bool, data []byte) {
	p.edit(response, func(c *content) { c.data = append(c.data, data[:min(len(data), maxBody-len(c.data))]...) })
}

// Lacks tells whether a message is wanted. Of a stream, only the first one is.
func (p *payload) Lacks(response bool) (wanted bool) {
	p.edit(response, func(c *content) { wanted = c.mediaType == "" })
	return wanted
}

func (p *payload) Complete() {
	p.edit(true, func(*content) { p.done = true })
}

// A tee copies a body into a payload. The end of a response completes the payload.
type tee struct {
	io.ReadCloser
	into     *payload
	response bool
}

func (t tee) Read(buffer []byte) (int, error) {
	n, err := t.ReadCloser.Read(buffer)
	t.into.Append(t.response, buffer[:max(n, 0)])
	if err != nil && t.response {
		t.into.Complete()
	}
	return n, err
}

func (t tee) Close() error {
	if t.response {
		t.into.Complete()
	}
	return t.ReadCloser.Close()
}
