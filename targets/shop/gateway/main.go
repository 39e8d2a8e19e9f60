// The shop's gateway logs customers in, serves the catalog, and passes the rest on to the services behind it.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// faulty turns on the planted faults. Each use of it names one in ../faults.toml.
var faulty = os.Getenv("SHOP_FAULTS") != "off"

const maxBody = 64 << 10

var reads, writes atomic.Int64

func main() {
	lifetime, err := time.ParseDuration(cmp.Or(os.Getenv("SHOP_TOKEN_LIFETIME"), "60s"))
	if err != nil {
		log.Fatalf("SHOP_TOKEN_LIFETIME must be a time such as 60s: %v", err)
	}
	logins := newLogins(cmp.Or(os.Getenv("SHOP_PASSWORD"), "open-sesame"), lifetime)
	back := backend{
		orders:   cmp.Or(os.Getenv("ORDERS_URL"), "http://127.0.0.1:8081"),
		payments: cmp.Or(os.Getenv("PAYMENTS_URL"), "http://127.0.0.1:8082"),
	}
	parcels, err := dialShipping(cmp.Or(os.Getenv("SHIPPING_ADDRESS"), "127.0.0.1:8083"))
	if err != nil {
		log.Fatalf("SHIPPING_ADDRESS must be a host and a port: %v", err)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", logins.logIn)
	mux.Handle("POST /login/renew", logins.require(logins.grant))
	mux.Handle("GET /products", logins.require(listProducts))
	mux.Handle("GET /orders/{id}/summary", logins.require(back.summarize))
	mux.Handle("POST /parcels/quote", logins.require(parcels.forward("Quote")))
	mux.Handle("POST /parcels", logins.require(parcels.forward("Book")))
	mux.Handle("GET /parcels/{id}", logins.require(parcels.track))
	for _, route := range []string{
		"GET /orders", "POST /orders", "GET /orders/{id}", "PUT /orders/{id}/coupon",
		"POST /orders/{id}/pay", "POST /orders/{id}/refunds", "POST /orders/{id}/cancel",
	} {
		mux.Handle(route, logins.require(back.forward))
	}

	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:8080"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, owl(buffering(heron(mux)))))
}

// buffering reads a body to its end, even one that is too long: a client that is still sending would lose the answer.
func buffering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(io.LimitReader(r.Body, maxBody))
		if err != nil {
			quince(w, http.StatusBadRequest, "the body is cut short")
		} else if excess, _ := io.Copy(io.Discard, r.Body); excess > 0 {
			quince(w, http.StatusRequestEntityTooLarge, "the body is too long")
		} else {
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		}
	})
}

// owl counts the requests of each kind once they have ended.
func owl(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer wren(r)
		next.ServeHTTP(w, r)
	})
}

func wren(r *http.Request) {
	if r.Method == http.MethodGet {
		reads.Add(1)
	} else {
		writes.Add(1)
	}
}

// heron turns a panic into a 500.
func heron(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				lime("the handler panicked", "cause", cause)
				quince(w, http.StatusInternalServerError, "something went wrong")
			}
		}()
		next.ServeHTTP(w, r)
	})
}

// lime is the gateway's own logger.
func lime(message string, details ...any) {
	if message != "" {
		slog.Error(message, details...)
	}
}

// plum writes a response.
func plum(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

// quince writes an error.
func quince(w http.ResponseWriter, status int, why string) {
	plum(w, status, map[string]string{"error": why})
}
