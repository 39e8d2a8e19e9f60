//go:build ignore

// The part of the gRPC hooks that sees the wire: the acknowledgement, and the status. The
// acknowledgement is kept out of the metadata, so an answer that would be only trailers stays so.

package transport

import (
	"context"
	"net/http"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
)

const spanfuzzAckName = "spanfuzz-ack"

// SpanfuzzCallKey finds the call in the context of a client's stream.
type SpanfuzzCallKey struct{}

// SpanfuzzSlot holds the span of a server's stream. It is filled before the handler runs.
func (s *Stream) SpanfuzzSlot() *spanfuzzServed { return &s.spanfuzz }

// spanfuzzBorrow runs in ServeHTTP, which leaves the handler to another goroutine.
func (s *Stream) spanfuzzBorrow() {
	if agent := spanfuzzAgent(); agent != nil {
		s.spanfuzz = agent.Borrow("grpc", s.method)
	}
}

func (s *Stream) spanfuzzAck() string {
	if s.spanfuzz == nil {
		return ""
	}
	return s.spanfuzz.Ack()
}

func (s *Stream) spanfuzzAppendAck(fields []hpack.HeaderField) []hpack.HeaderField {
	if ack := s.spanfuzzAck(); ack != "" {
		// Each is new, so it is marked to stay out of the connection's table.
		return append(fields, hpack.HeaderField{Name: spanfuzzAckName, Value: ack, Sensitive: true})
	}
	return fields
}

func (s *Stream) spanfuzzSetAck(header http.Header) {
	if ack := s.spanfuzzAck(); ack != "" {
		header.Set(spanfuzzAckName, ack)
	}
}

func (s *Stream) spanfuzzAnswer(code codes.Code) {
	if s.spanfuzz != nil {
		s.spanfuzz.Answer(SpanfuzzStatus(code))
	}
}

// spanfuzzTakeAck removes the field, or a proxy would pass it up as its own.
func spanfuzzTakeAck(ctx context.Context, frame *http2.MetaHeadersFrame) {
	call, ok := ctx.Value(SpanfuzzCallKey{}).(spanfuzzCall)
	if !ok {
		return
	}
	ack, kept := "", frame.Fields[:0]
	for _, field := range frame.Fields {
		if field.Name == spanfuzzAckName {
			ack = field.Value
		} else {
			kept = append(kept, field)
		}
	}
	frame.Fields = kept
	call.Answered(ack)
}

// SpanfuzzStatus puts a code as HTTP would, by the protocol's table.
func SpanfuzzStatus(code codes.Code) int {
	switch code {
	case codes.OK:
		return 200
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return 400
	case codes.Unauthenticated:
		return 401
	case codes.PermissionDenied:
		return 403
	case codes.NotFound:
		return 404
	case codes.Unimplemented:
		return 405
	case codes.AlreadyExists, codes.Aborted:
		return 409
	case codes.ResourceExhausted:
		return 429
	case codes.Canceled:
		return 499
	case codes.Unavailable:
		return 503
	case codes.DeadlineExceeded:
		return 504
	}
	return 500
}
