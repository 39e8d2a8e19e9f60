//go:build ignore

// The hooks in fasthttp's server and client, which Fiber is built on.

package fasthttp

import (
	"strings"
	_ "unsafe"
)

const spanfuzzAckHeader = "Spanfuzz-Ack"

//go:linkname spanfuzzErrorStatus runtime.spanfuzzErrorStatus
func spanfuzzErrorStatus(status int, written bool)

// spanfuzzStatusSet does not count the status as written, since a later handler may still replace it.
func spanfuzzStatusSet(status int) {
	if status >= 500 {
		spanfuzzErrorStatus(status, false)
	}
}

func spanfuzzValues(header *RequestHeader, name string) (values []string) {
	if !header.disableNormalizing {
		for _, value := range header.PeekAll(name) {
			values = append(values, string(value))
		}
		return values
	}
	header.VisitAll(func(key, value []byte) {
		if strings.EqualFold(string(key), name) {
			values = append(values, string(value))
		}
	})
	return values
}

func spanfuzzServe(handler RequestHandler, ctx *RequestCtx) {
	var served spanfuzzServed
	if agent := spanfuzzAgent(); agent != nil {
		baggage, operation := spanfuzzValues(&ctx.Request.Header, "Baggage"), ""
		if baggage != nil {
			operation = string(ctx.Method()) + " " + string(ctx.RequestURI())
		}
		served = agent.Serve("http", operation, baggage)
	}
	if served == nil {
		handler(ctx)
		return
	}
	defer served.Leave()
	spanfuzzKeepRequest(served, &ctx.Request)
	handler(ctx)

	// A handler that has timed out still owns the context's response.
	response := ctx.timeoutResponse
	if response == nil {
		response = &ctx.Response
	}
	if ack := served.Ack(); ack != "" {
		response.Header.Set(spanfuzzAckHeader, ack)
	}
	spanfuzzKeepResponse(served, response)
	served.Answer(response.StatusCode())
}

// A streamed body is left out, since the agent never reads ahead.
func spanfuzzKeepRequest(bodies spanfuzzBodies, request *Request) {
	if bodies.Lacks(false) && !request.IsBodyStream() && !request.onlyMultipartForm() {
		spanfuzzKeep(bodies, false, string(request.Header.ContentType()), request.Body())
	}
}

func spanfuzzKeepResponse(bodies spanfuzzBodies, response *Response) {
	if bodies.Lacks(true) && !response.IsBodyStream() {
		spanfuzzKeep(bodies, true, string(response.Header.ContentType()), response.Body())
	}
}

// spanfuzzRoundTrip makes one attempt at a call, and restores the headers, because the caller may reuse its request.
func spanfuzzRoundTrip(c *HostClient, request *Request, response *Response) (bool, error) {
	var call spanfuzzCall
	if agent := spanfuzzAgent(); agent != nil {
		uri := request.URI()
		call = agent.Call("http", string(request.Header.Method())+" "+AddMissingPort(string(uri.Host()), c.IsTLS)+string(uri.Path()))
	}
	if call == nil {
		return c.transport().RoundTrip(c, request, response)
	}
	header := &request.Header
	own := spanfuzzValues(header, "Baggage")
	baggage, traceparent := call.Headers(own)
	header.Del("Baggage")
	header.Set("Baggage", baggage)
	if spanfuzzValues(header, "Traceparent") == nil {
		header.Set("Traceparent", traceparent)
		defer header.Del("Traceparent")
	}
	spanfuzzKeepRequest(call, request)

	retry, err := c.transport().RoundTrip(c, request, response)

	header.Del("Baggage")
	for _, value := range own {
		header.Add("Baggage", value)
	}
	if err == nil {
		call.Answered(string(response.Header.Peek(spanfuzzAckHeader)))
		response.Header.Del(spanfuzzAckHeader)
		spanfuzzKeepResponse(call, response)
	}
	call.End(response.StatusCode(), err)
	return retry, err
}
