// What the hooks in libraries call. They cannot import the agent, so they fetch this port from the
// runtime, and know it by its methods. graft/hosts/port.go repeats these interfaces, and explains them.

package agent

import "sync"

type (
	portBodies = interface {
		Lacks(response bool) bool
		SetType(response bool, mediaType string)
		Append(response bool, data []byte)
	}
	portServed = interface {
		portBodies
		Ack() string
		Enter()
		Answer(status int)
		Leave()
	}
	portCall = interface {
		portBodies
		Headers(baggage []string) (tagged, traceparent string)
		Answered(ack string)
		End(status int, err error)
	}
	portStatement = interface {
		Row(columns []string, values []any)
		Complete()
	}
)

type libraryPort struct{}

// A servedCall is a span that a library's server has opened, or has borrowed from net/http.
type servedCall struct {
	*payload
	span     *span
	borrowed bool
}

func (libraryPort) Serve(protocol, operation string, baggage []string) portServed {
	s := openSpan(findTag(baggage))
	if s == nil {
		return nil
	}
	return &servedCall{s.newPayload(s.tag.call, true, protocol, operation), s, false}
}

func (libraryPort) Borrow(protocol, operation string) portServed {
	s := currentSpan()
	if s == nil {
		return nil
	}
	promiseTask(s.cell)
	return &servedCall{s.newPayload(s.tag.call, true, protocol, operation), s, true}
}

func (c *servedCall) Ack() string {
	if c.span.id == 0 {
		return ""
	}
	return string(appendHex(nil, c.span.id))
}

func (c *servedCall) Enter() {
	if c.borrowed {
		beginTask(c.span.cell)
	}
}

func (c *servedCall) Answer(status int) {
	if c.span.answer.CompareAndSwap(0, int32(status)) && status >= 500 {
		c.span.noteErrorStatus(status, true)
	}
}

func (c *servedCall) Leave() {
	c.Complete()
	switch failed := c.span.NotePanic(); {
	case !c.borrowed:
		c.span.Finish(0)
	case !failed:
		// A task that fails keeps its span, which is then reported as the process dies.
		endTask()
	}
}

// An outgoingCall is one attempt of a library's client.
type outgoingCall struct {
	*payload
	span *span
	tag  tag

	mu       sync.Mutex
	record   callRecord
	answered bool
}

func (libraryPort) Call(protocol, operation string) portCall {
	s := currentSpan()
	if s == nil || s.tag.call == 0 {
		return nil
	}
	t := s.nextTag()
	record := callRecord{call: t.call, protocol: protocol, operation: clip(operation, maxMessage)}
	return &outgoingCall{payload: s.newPayload(t.call, false, protocol, operation), span: s, tag: t, record: record}
}

func (c *outgoingCall) Headers(baggage []string) (tagged, traceparent string) {
	return c.tag.baggageWith(baggage), c.tag.traceparent()
}

func (c *outgoingCall) Answered(ack string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answered = true
	if c.record.ack == 0 {
		c.record.ack = parseAck(ack)
	}
}

func (c *outgoingCall) End(status int, err error) {
	c.Complete()
	c.mu.Lock()
	record, answered := c.record, c.answered
	c.mu.Unlock()
	if answered || err == nil {
		record.status = status
	} else {
		record.failure = clip(err.Error(), maxMessage)
	}
	if c.span.link != nil {
		note(c.span, &c.span.effects.calls, maxCalls, record)
	}
}
