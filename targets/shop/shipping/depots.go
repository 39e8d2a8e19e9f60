// The MQTT consumer. Depots publish JSON under depots/CODE/: a scan for each parcel, and how full they are.

package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"

	mqtt "github.com/eclipse/paho.mqtt.golang"
)

const (
	maxPayload  = 4 << 10
	maxCapacity = 1_000_000
)

var depots = []string{"LEJ", "CGN", "MUC"}

// A load is how many parcels a depot holds, and how many it can.
type load struct{ Parcels, Capacity int }

// consume returns once the broker has confirmed the subscriptions. They are made again after a lost connection.
func consume(broker string, parcels *parcels) error {
	subscribed := make(chan error, 1)
	options := mqtt.NewClientOptions().AddBroker(broker).SetOnConnectHandler(func(client mqtt.Client) {
		err := errors.Join(
			await(client.Subscribe("depots/+/scans", 0, handler(parcels.record))),
			await(client.Subscribe("depots/+/load", 0, handler(watchLoad))),
		)
		select {
		case subscribed <- err:
		default:
		}
	})
	if err := await(mqtt.NewClient(options).Connect()); err != nil {
		return err
	}
	return <-subscribed
}

func await(token mqtt.Token) error {
	token.Wait()
	return token.Error()
}

// A message has nobody to refuse, so a bad one is dropped.
func handler[Body any](take func(depot string, body Body) error) mqtt.MessageHandler {
	return func(_ mqtt.Client, message mqtt.Message) {
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("the consumer panicked", "cause", cause)
			}
		}()
		depot, _, _ := strings.Cut(strings.TrimPrefix(message.Topic(), "depots/"), "/")
		var body Body
		var err error
		switch {
		case !slices.Contains(depots, depot):
			err = errors.New("no such depot")
		case len(message.Payload()) > maxPayload || json.Unmarshal(message.Payload(), &body) != nil:
			err = errors.New("the payload is malformed")
		default:
			err = take(depot, body)
		}
		if err != nil {
			slog.Debug("a message was dropped", "why", err)
		}
	}
}

func watchLoad(depot string, l load) error {
	if l.Parcels < 0 || l.Parcels > maxCapacity || l.Capacity < 0 || l.Capacity > maxCapacity {
		return errors.New("a count is out of range")
	}
	if !faulty && l.Capacity == 0 { // closed-depot
		return nil
	}
	if percent := 100 * l.Parcels / l.Capacity; percent > 90 {
		slog.Debug("a depot is nearly full", "depot", depot, "percent", percent)
	}
	return nil
}
