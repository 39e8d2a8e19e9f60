// The hooks in net/http's server and transport.

package agent

import (
	"io"
	"net"
	"net/http"
	"strings"
)

const ackHeader = "Spanfuzz-Ack"

// ServeTagged opens a span for a tagged request, and returns nil if none is needed.
func ServeTagged(request *http.Request) *span {
	if running == nil {
		return nil
	}
	return openSpan(findTag(request.Header["Baggage"]))
}

// ServedPayload starts to copy the request's body, if the span asks. The server adds the response.
func (s *span) ServedPayload(request *http.Request) *payload {
	if !s.asks(asksPayloads) {
		return nil
	}
	p := s.newPayload(s.tag.call, true, "http", request.Method+" "+request.URL.RequestURI())
	p.SetType(false, request.Header.Get("Content-Type"))
	request.Body = p.teed(request.Body, false)
	return p
}

// teed leaves alone a body that net/http knows to be empty by its value.
func (p *payload) teed(body io.ReadCloser, response bool) io.ReadCloser {
	if p == nil || body == nil || body == http.NoBody {
		return body
	}
	return tee{body, p, response}
}

// CallTagged makes one attempt at a call. It sits below every RoundTripper that wraps the transport,
// so it sees the headers after tracing libraries have rewritten them.
func CallTagged(request *http.Request, transmit func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	s := currentSpan()
	if s == nil || s.tag.call == 0 || request.URL == nil || request.Header == nil {
		return transmit(request)
	}
	t := s.nextTag()
	tagged := withTag(request, t)
	p := s.sentPayload(t.call, tagged)
	answer, err := transmit(tagged)
	p.receive(answer)
	if answer != nil {
		answer.Request = request
	}
	if s.link == nil {
		return answer, err
	}

	record := callRecord{call: t.call, protocol: "http", operation: clip(operationOf(request), maxMessage)}
	if err != nil {
		record.failure = clip(err.Error(), maxMessage)
	} else {
		record.status, record.ack = answer.StatusCode, parseAck(answer.Header.Get(ackHeader))
		delete(answer.Header, ackHeader) // Or a proxy would pass it up as its own.
	}
	note(s, &s.effects.calls, maxCalls, record)
	return answer, err
}

// withTag returns a copy, because the caller may reuse its request, or share the headers.
func withTag(request *http.Request, t tag) *http.Request {
	tagged := *request
	tagged.Header = make(http.Header, len(request.Header)+2)
	var baggage []string
	traced := false
	for name, values := range request.Header {
		if strings.EqualFold(name, "Baggage") {
			baggage = append(baggage, values...)
			continue
		}
		traced = traced || strings.EqualFold(name, "Traceparent") && len(values) > 0
		tagged.Header[name] = values
	}
	tagged.Header["Baggage"] = []string{t.baggageWith(baggage)}
	if !traced {
		tagged.Header["Traceparent"] = []string{t.traceparent()}
	}
	return &tagged
}

// sentPayload starts to copy the body of the agent's own copy of a request, if the span asks.
func (s *span) sentPayload(call uint64, request *http.Request) *payload {
	if !s.asks(asksPayloads) {
		return nil
	}
	operation := operationOf(request)
	if request.URL.RawQuery != "" {
		operation += "?" + request.URL.RawQuery
	}
	p := s.newPayload(call, false, "http", operation)
	p.SetType(false, request.Header.Get("Content-Type"))
	request.Body = p.teed(request.Body, false)
	if rewind := request.GetBody; rewind != nil {
		request.GetBody = func() (io.ReadCloser, error) {
			p.edit(false, func(c *content) { c.data = nil })
			body, err := rewind()
			return p.teed(body, false), err
		}
	}
	return p
}

func (p *payload) receive(answer *http.Response) {
	// The body of a switched protocol is the connection, which its reader must also be able to write.
	if p == nil || answer == nil || answer.StatusCode == http.StatusSwitchingProtocols {
		p.Complete()
		return
	}
	p.SetType(true, answer.Header.Get("Content-Type"))
	if answer.Body = p.teed(answer.Body, true); answer.Body == http.NoBody {
		p.Complete()
	}
}

func operationOf(request *http.Request) string {
	method, port, path := request.Method, request.URL.Port(), request.URL.EscapedPath()
	if method == "" {
		method = "GET"
	}
	if port == "" && request.URL.Scheme == "https" {
		port = "443"
	} else if port == "" {
		port = "80"
	}
	return method + " " + net.JoinHostPort(request.URL.Hostname(), port) + "/" + strings.TrimPrefix(path, "/")
}
