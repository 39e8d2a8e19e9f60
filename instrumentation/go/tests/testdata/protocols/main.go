// A service that speaks gRPC, MQTT and SQL to itself, when an HTTP request tells it to.
package main

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
)

func main() {
	serveGRPC()
	serveSQL()
	if broker := os.Getenv("BROKER"); broker != "" {
		serveMQTT(broker)
	}
	fmt.Println("listening on", httptest.NewServer(http.DefaultServeMux).URL)
	select {}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// work is what every handler does with the text that it got.
func work(text string) {
	if text == "panic" {
		panic("told to")
	}
}
