// The hooks in net/http's server and transport.

package agent

import (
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
	t, ok := findTag(request.Header["Baggage"])
	if !ok {
		t = tag{}
	}
	return openSpan(t)
}

// CallTagged makes one attempt at a call. It sits below every RoundTripper that wraps the transport,
// so it sees the headers after tracing libraries have rewritten them.
func CallTagged(request *http.Request, transmit func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	s := currentSpan()
	if s == nil || s.tag.call == 0 || request.URL == nil || request.Header == nil {
		return transmit(request)
	}
	t := s.tag
	if s.link != nil {
		t.call = newID()
	}
	answer, err := transmit(withTag(request, t))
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
		record.status, record.ack = answer.StatusCode, takeAck(answer.Header)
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

// takeAck removes the header, or a proxy would pass it up as its own.
func takeAck(header http.Header) uint64 {
	digits := header.Get(ackHeader)
	delete(header, ackHeader)
	if id, ok := parseHex(digits); ok && len(digits) == 16 {
		return id
	}
	return 0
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
