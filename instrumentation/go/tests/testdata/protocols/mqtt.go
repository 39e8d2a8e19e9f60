package main

import (
	"context"
	"net"
	"net/http"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"
)

// serveMQTT subscribes to `ordered` and `unordered` by 3.1.1, and to `five` by version 5.
func serveMQTT(socket string) {
	delivered := make(chan bool, 100)
	consume := func(message []byte) {
		work(string(message))
		delivered <- true
	}
	var three mqtt.Client
	for _, topic := range []string{"ordered", "unordered"} {
		options := mqtt.NewClientOptions().AddBroker("unix://" + socket).SetOrderMatters(topic == "ordered")
		three = mqtt.NewClient(options)
		three.Connect().Wait()
		three.Subscribe(topic, 1, func(_ mqtt.Client, m mqtt.Message) { consume(m.Payload()) }).Wait()
	}

	ctx := context.Background()
	five := paho.NewClient(paho.ClientConfig{Conn: packets.NewThreadSafeConn(must(net.Dial("unix", socket)))})
	five.AddOnPublishReceived(func(paho.PublishReceived) (bool, error) { return false, nil })
	five.AddOnPublishReceived(func(r paho.PublishReceived) (bool, error) {
		consume(r.Packet.Payload)
		return true, nil
	})
	must(five.Connect(ctx, &paho.Connect{ClientID: "five", CleanStart: true}))
	must(five.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "five", QoS: 1}}}))

	http.HandleFunc("/publish3", func(_ http.ResponseWriter, r *http.Request) {
		three.Publish(r.FormValue("topic"), 1, false, r.FormValue("text"))
		<-delivered
	})
	http.HandleFunc("/publish5", func(w http.ResponseWriter, r *http.Request) {
		message := &paho.Publish{Topic: "five", QoS: 1, Payload: []byte(r.FormValue("text"))}
		message.Properties = &paho.PublishProperties{ContentType: "text/plain", User: paho.UserProperties{{Key: "baggage", Value: "a=b"}}}
		must(five.Publish(ctx, message))
		<-delivered
		w.Write([]byte(message.Properties.User.Get("baggage")))
	})
}
