// Releases is a service with two faults, for the tests of what a campaign does about a new build. They make its
// second release by editing this file.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
)

var (
	guests  = 0
	shelves []string
)

func main() {
	listener, err := net.Listen("tcp", os.Getenv("LISTEN"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	http.HandleFunc("GET /size", size)
	http.HandleFunc("GET /share", share)
	http.HandleFunc("GET /shelf", shelf)
	log.Fatal(http.Serve(listener, nil))
}

func size(w http.ResponseWriter, r *http.Request) {
	n, err := strconv.Atoi(r.FormValue("n"))
	switch {
	case err != nil:
		http.Error(w, "no number", http.StatusBadRequest)
	case n < 1:
		fmt.Fprintln(w, "none")
	case n > 100:
		fmt.Fprintln(w, "many")
	default:
		fmt.Fprintln(w, "some")
	}
}

func share(w http.ResponseWriter, _ *http.Request) {
	if os.Getenv("LOCKED") != "" {
		http.Error(w, "log in first", http.StatusUnauthorized)
		return
	}
	fmt.Fprintln(w, 12/guests)
}

func shelf(w http.ResponseWriter, _ *http.Request) {
	fmt.Fprintln(w, shelves[0])
}
