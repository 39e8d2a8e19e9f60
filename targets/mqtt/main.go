// Greenhouse adds beds over HTTP, and takes their readings from the broker at BROKER, in the MQTT_VERSION 5 or 3.1.1.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"
)

const filter = "beds/+/moisture"

func main() {
	house := &greenhouse{beds: map[string]*bed{}}
	subscribe := subscribe5
	if os.Getenv("MQTT_VERSION") == "3.1.1" {
		subscribe = subscribe3
	}
	if err := subscribe(cmp.Or(os.Getenv("BROKER"), "127.0.0.1:1883"), house); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	http.HandleFunc("POST /beds", house.plant)
	log.Fatal(http.Serve(listener, nil))
}

func subscribe3(broker string, house *greenhouse) error {
	client := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(broker).SetProtocolVersion(4))
	if connected := client.Connect(); connected.Wait() && connected.Error() != nil {
		return connected.Error()
	}
	subscribed := client.Subscribe(filter, 0, func(_ mqtt.Client, message mqtt.Message) {
		house.read(message.Topic(), message.Payload())
	})
	subscribed.Wait()
	return subscribed.Error()
}

func subscribe5(broker string, house *greenhouse) error {
	connection, err := net.Dial("tcp", broker)
	if err != nil {
		return err
	}
	client := paho.NewClient(paho.ClientConfig{Conn: connection})
	client.AddOnPublishReceived(func(received paho.PublishReceived) (bool, error) {
		house.read(received.Packet.Topic, received.Packet.Payload)
		return true, nil
	})
	ctx := context.Background()
	if _, err := client.Connect(ctx, &paho.Connect{CleanStart: true, KeepAlive: 60}); err != nil {
		return err
	}
	_, err = client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter}}})
	return err
}
