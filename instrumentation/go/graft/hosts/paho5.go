//go:build ignore

// The hooks in Paho's client for MQTT 5. A message passes along a chain of callbacks, in one span.

package paho

import "github.com/eclipse/paho.golang/packets"

func spanfuzzReceive(message *packets.Publish) spanfuzzServed {
	agent := spanfuzzAgent()
	if agent == nil {
		return nil
	}
	mediaType, baggage, _ := spanfuzzProperties(message)
	served := agent.Serve("mqtt", "PUBLISH "+message.Topic, agent.MessageBaggage(baggage, message.Topic, message.Payload))
	if served != nil {
		spanfuzzKeep(served, false, mediaType, message.Payload)
	}
	return served
}

// spanfuzzReceived is not deferred. A panic here ends the process, which reports the span as it dies.
func spanfuzzReceived(served spanfuzzServed) {
	if served != nil {
		served.Answer(200)
		served.Leave()
	}
}

// spanfuzzPublish tags the packet, which is the library's own copy of the caller's message.
func spanfuzzPublish(message *packets.Publish) spanfuzzCall {
	agent := spanfuzzAgent()
	if agent == nil {
		return nil
	}
	call := agent.Call("mqtt", "PUBLISH "+message.Topic)
	if call == nil {
		return nil
	}
	mediaType, baggage, others := spanfuzzProperties(message)
	spanfuzzKeep(call, false, mediaType, message.Payload)
	if message.Properties == nil {
		message.Properties = &packets.Properties{}
	}
	tagged, _ := call.Headers(baggage)
	message.Properties.User = append(others, packets.User{Key: "baggage", Value: tagged})
	return call
}

func spanfuzzProperties(message *packets.Publish) (mediaType string, baggage []string, others []packets.User) {
	if message.Properties == nil {
		return "", nil, nil
	}
	for _, property := range message.Properties.User {
		if property.Key == "baggage" {
			baggage = append(baggage, property.Value)
		} else {
			others = append(others, property)
		}
	}
	return message.Properties.ContentType, baggage, others
}
