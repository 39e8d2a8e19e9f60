// Fragile is a service that one request kills, for the tests of what a campaign does then.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
)

func main() {
	listener, err := net.Listen("tcp", os.Getenv("LISTEN"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	http.HandleFunc("GET /slots", func(w http.ResponseWriter, r *http.Request) {
		count, _ := strconv.ParseInt(r.FormValue("count"), 10, 8)
		made := make(chan []byte)
		// Nothing recovers from a panic in this goroutine.
		go func() { made <- make([]byte, count) }()
		fmt.Fprintln(w, len(<-made))
	})
	log.Fatal(http.Serve(listener, nil))
}
