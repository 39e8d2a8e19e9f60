// The shop's gateway logs customers in, serves the catalog, and passes the rest on to the services behind it.
package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"
)

// faulty turns on the planted faults. Each use of it names one in ../faults.toml.
var faulty = os.Getenv("SHOP_FAULTS") != "off"

const maxBody = 64 << 10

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

	mux := http.NewServeMux()
	mux.HandleFunc("POST /login", logins.logIn)
	mux.Handle("POST /login/renew", logins.require(logins.grant))
	mux.Handle("GET /products", logins.require(listProducts))
	mux.Handle("GET /orders/{id}/summary", logins.require(back.summarize))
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
	log.Fatal(http.Serve(listener, http.MaxBytesHandler(recovering(mux), maxBody)))
}

func recovering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				slog.Error("the handler panicked", "cause", cause)
				refuse(w, http.StatusInternalServerError, "something went wrong")
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}

func refuse(w http.ResponseWriter, status int, why string) {
	answer(w, status, map[string]string{"error": why})
}
