// The shop's shipping service prices, books and tracks parcels over gRPC, and hears from the depots over MQTT.
package main

import (
	"cmp"
	"fmt"
	"log"
	"net"
	"os"
)

// faulty turns on the planted faults. Each use of it names one in ../faults.toml.
var faulty = os.Getenv("SHOP_FAULTS") != "off"

func main() {
	parcels := newParcels()
	broker := cmp.Or(os.Getenv("BROKER_URL"), "mqtt://127.0.0.1:8084")
	if err := consume(broker, parcels); err != nil {
		log.Fatalf("no MQTT broker answers at %s: %v", broker, err)
	}

	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8083"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(newServer(parcels).Serve(listener))
}
