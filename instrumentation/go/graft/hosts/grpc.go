//go:build ignore

// The hooks in grpc-go's server and client. They sit below interceptors and stats handlers. Types that
// have been renamed between its versions are taken by their methods.

package grpc

import (
	"context"
	"io"
	"strings"

	"google.golang.org/grpc/internal/transport"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

type spanfuzzStream interface {
	Context() context.Context
	Method() string
	ContentSubtype() string
	SpanfuzzSlot() *spanfuzzServed
}

// spanfuzzEnter opens a span, unless the call came through ServeHTTP and has one already.
func spanfuzzEnter(stream spanfuzzStream) spanfuzzServed {
	served := stream.SpanfuzzSlot()
	if *served != nil {
		(*served).Enter()
	} else if agent := spanfuzzAgent(); agent != nil {
		*served = agent.Serve("grpc", stream.Method(), metadata.ValueFromIncomingContext(stream.Context(), "baggage"))
	}
	return *served
}

// spanfuzzServedBytes is for a message that is at hand in its encoded form.
func spanfuzzServedBytes(stream spanfuzzStream, response bool, data interface{}) {
	if served := *stream.SpanfuzzSlot(); served != nil && served.Lacks(response) {
		spanfuzzKeepEncoded(served, response, stream.ContentSubtype(), data)
	}
}

func (ss *serverStream) spanfuzzMessage(response bool, message interface{}, err *error) {
	if served := *ss.s.SpanfuzzSlot(); served != nil && *err == nil && served.Lacks(response) {
		data, _ := encode(ss.codec, message)
		spanfuzzKeepEncoded(served, response, ss.s.ContentSubtype(), data)
	}
}

func (a *csAttempt) spanfuzzBegin() {
	agent := spanfuzzAgent()
	if agent == nil || a.spanfuzz != nil {
		return
	}
	if a.spanfuzz = agent.Call("grpc", a.cs.callHdr.Method); a.spanfuzz == nil {
		return
	}
	outgoing, _ := metadata.FromOutgoingContext(a.ctx)
	outgoing = outgoing.Copy()
	baggage, traceparent := a.spanfuzz.Headers(outgoing["baggage"])
	outgoing["baggage"] = []string{baggage}
	if len(outgoing["traceparent"]) == 0 {
		outgoing["traceparent"] = []string{traceparent}
	}
	a.ctx = context.WithValue(metadata.NewOutgoingContext(a.ctx, outgoing), transport.SpanfuzzCallKey{}, a.spanfuzz)
}

func (a *csAttempt) spanfuzzMessage(response bool, message interface{}, err error) {
	if a.spanfuzz != nil && err == nil && a.spanfuzz.Lacks(response) {
		data, _ := encode(a.cs.codec, message)
		spanfuzzKeepEncoded(a.spanfuzz, response, a.cs.callHdr.ContentSubtype, data)
	}
}

func (a *csAttempt) spanfuzzEnd(err error) {
	if err == io.EOF {
		err = nil
	}
	if a.spanfuzz != nil {
		a.spanfuzz.End(transport.SpanfuzzStatus(status.Code(err)), err)
	}
}

func spanfuzzKeepEncoded(bodies spanfuzzBodies, response bool, subtype string, data interface{}) {
	mediaType := "application/x-protobuf"
	if strings.Contains(subtype, "json") {
		mediaType = "application/json"
	}
	switch data := data.(type) {
	case []byte:
		spanfuzzKeep(bodies, response, mediaType, data)
	case interface{ Materialize() []byte }:
		spanfuzzKeep(bodies, response, mediaType, data.Materialize())
	}
}
