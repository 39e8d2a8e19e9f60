//go:build ignore

// The hook in Paho's client for MQTT 3.1.1. Each callback that a message reaches gets a span.

package mqtt

func spanfuzzBaggageOf(m Message) []string {
	if agent := spanfuzzAgent(); agent != nil {
		return agent.MessageBaggage(nil, m.Topic(), m.Payload())
	}
	return nil
}

func spanfuzzDeliver(callback MessageHandler, c Client, m Message, baggage []string) {
	var served spanfuzzServed
	if agent := spanfuzzAgent(); agent != nil {
		served = agent.Serve("mqtt", "PUBLISH "+m.Topic(), baggage)
	}
	if served == nil {
		callback(c, m)
		return
	}
	defer served.Leave()
	spanfuzzKeep(served, false, "", m.Payload())
	callback(c, m)
	served.Answer(200)
}
