//go:build ignore

// Joins each library that has hooks, to give them the agent. These types have no names of their own,
// so they are the very types of agent/port.go. Where nothing is to be done, a method returns nil.

package library

import _ "unsafe"

type (
	spanfuzzPort = interface {
		// Serve opens a span on this goroutine.
		Serve(protocol, operation string, baggage []string) spanfuzzServed
		// Borrow lends this goroutine's span to the one that will call Enter.
		Borrow(protocol, operation string) spanfuzzServed
		Call(protocol, operation string) spanfuzzCall
		MessageBaggage(baggage []string, topic string, message []byte) []string
		Statement(text string, parameters func() []interface{}) spanfuzzStatement
		FoundRow(text string)
	}
	spanfuzzBodies = interface {
		Lacks(response bool) bool
		SetType(response bool, mediaType string)
		Append(response bool, data []byte)
	}
	spanfuzzServed = interface {
		Lacks(response bool) bool
		SetType(response bool, mediaType string)
		Append(response bool, data []byte)
		// Ack is empty if the tag has no subscriber.
		Ack() string
		Enter()
		// Answer takes the first status that it is given.
		Answer(status int)
		// Leave must be deferred, if it is to see a panic.
		Leave()
	}
	spanfuzzCall = interface {
		Lacks(response bool) bool
		SetType(response bool, mediaType string)
		Append(response bool, data []byte)
		Headers(baggage []string) (tagged, traceparent string)
		// Answered says that a response has begun, with this acknowledgement or none.
		Answered(ack string)
		End(status int, err error)
	}
	spanfuzzStatement = interface {
		Row(columns []string, values []interface{})
		Complete()
	}
)

//go:linkname spanfuzzFetchPort runtime.spanfuzzFetchPort
func spanfuzzFetchPort() interface{}

// spanfuzzAgent is nil while the agent is inert.
func spanfuzzAgent() spanfuzzPort {
	port, _ := spanfuzzFetchPort().(spanfuzzPort)
	return port
}

// spanfuzzKeep takes the first message of one direction.
func spanfuzzKeep(bodies spanfuzzBodies, response bool, mediaType string, message []byte) {
	if bodies.Lacks(response) {
		bodies.SetType(response, mediaType)
		bodies.Append(response, message)
	}
}
