//go:build ignore

// The part of the server hook that needs net/http's private fields. The ResponseWriter is never
// wrapped, so it keeps all its optional interfaces.

package http

import "reflect"

// SpanfuzzHandler is the server hook for h2c, which takes a connection away from Server.
func SpanfuzzHandler(handler Handler) Handler {
	return HandlerFunc(func(w ResponseWriter, request *Request) {
		if span := spanfuzz_ServeTagged(request); span != nil {
			spanfuzzBegin(span, w, request)
			defer spanfuzzFinish(span, w)
		}
		handler.ServeHTTP(w, request)
	})
}

func spanfuzzBegin(span *spanfuzz_span, w ResponseWriter, request *Request) {
	spanfuzzAcknowledge(w, span.id)
	if http1, ok := w.(*response); ok {
		http1.spanfuzzPayload = span.ServedPayload(request)
	}
}

// spanfuzzWritten is given one of its two arguments, as write is.
func (w *response) spanfuzzWritten(data []byte, text string) {
	if w.spanfuzzPayload != nil {
		w.spanfuzzPayload.Append(true, data)
		w.spanfuzzPayload.Append(true, []byte(text[:min(len(text), spanfuzz_maxBody)]))
	}
}

func spanfuzzAcknowledge(w ResponseWriter, span uint64) {
	if span == 0 {
		return
	}
	if http1, ok := w.(*response); ok {
		http1.spanfuzzAck = span
	} else {
		w.Header()[spanfuzz_ackHeader] = []string{string(spanfuzz_appendHex(nil, span))}
	}
}

// spanfuzzWriteAck writes straight to the connection, which costs no allocation and leaves a handler
// nothing to cache or delete.
func (w *response) spanfuzzWriteAck() {
	if w.spanfuzzAck != 0 {
		line := append(w.conn.bufw.AvailableBuffer(), spanfuzz_ackHeader+": "...)
		w.conn.bufw.Write(append(spanfuzz_appendHex(line, w.spanfuzzAck), "\r\n"...))
	}
}

// spanfuzzFinish is deferred around the handler. The status is 0 if the client gets none.
func spanfuzzFinish(span *spanfuzz_span, w ResponseWriter) {
	failed := span.NotePanic()
	status, sent := spanfuzzStatus(w)
	http1, ok := w.(*response)
	if ok && http1.spanfuzzPayload != nil {
		http1.spanfuzzPayload.SetType(true, http1.handlerHeader.Get("Content-Type"))
		http1.spanfuzzPayload.Complete()
	}
	if !sent && (failed || ok && http1.conn.hijacked()) {
		status = 0
	} else if status == 0 {
		status = StatusOK
	}
	span.Finish(status)
}

func spanfuzzStatus(w ResponseWriter) (status int, sent bool) {
	if http1, ok := w.(*response); ok {
		return http1.status, http1.cw.wroteHeader
	}
	// Both net/http and golang.org/x/net have an HTTP/2 writer, alike in all but name.
	state := spanfuzzField(reflect.ValueOf(w), "rws")
	code, flushed := spanfuzzField(state, "status"), spanfuzzField(state, "sentHeader")
	if code.Kind() != reflect.Int || flushed.Kind() != reflect.Bool {
		return 0, false
	}
	return int(code.Int()), flushed.Bool()
}

func spanfuzzField(value reflect.Value, name string) reflect.Value {
	if value = reflect.Indirect(value); value.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return value.FieldByName(name)
}

func init() { spanfuzz_Install() }
