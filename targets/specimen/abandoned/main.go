// Abandoned is a service whose handler panics only some time after its client has hung up.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

type report struct{ title string }

func main() {
	listener, err := net.Listen("tcp", os.Getenv("LISTEN"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	http.HandleFunc("GET /ok", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("GET /report", func(w http.ResponseWriter, r *http.Request) {
		loaded, _ := load(r.Context())
		fmt.Fprintln(w, loaded.title)
	})
	log.Fatal(http.Serve(listener, nil))
}

func load(ctx context.Context) (*report, error) {
	<-ctx.Done()
	time.Sleep(50 * time.Millisecond)
	return nil, ctx.Err()
}
