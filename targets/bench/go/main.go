// Command bench is a small, ordinary JSON service that keeps no state. Benchmarks measure the agent's
// cost and the fuzzer's speed on it. With DELAY=10ms it waits that long in each quote, as if for a database.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

const maxBody = 64 << 10

func main() {
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:0"))
	if err != nil {
		log.Fatal(err)
	}
	handler := postQuote
	if delay, err := time.ParseDuration(os.Getenv("DELAY")); err == nil {
		handler = func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(delay)
			postQuote(w, r)
		}
	}
	http.HandleFunc("POST /quotes", handler)
	http.HandleFunc("POST /parse", computing(sumOfValues))
	http.HandleFunc("POST /sort", computing(sortedChecksum))
	http.HandleFunc("POST /distance", computing(editDistance))
	http.HandleFunc("POST /wait", computing(wait))
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}

func postQuote(w http.ResponseWriter, r *http.Request) {
	var o order
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&o)
	if err == nil {
		err = o.validate()
	}
	if err != nil {
		answer(w, http.StatusBadRequest, map[string]string{"error": err.Error()})
		return
	}
	answer(w, http.StatusOK, o.price())
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(body)
}
