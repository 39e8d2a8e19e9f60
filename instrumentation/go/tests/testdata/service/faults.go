package main

import (
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"math"
	"net/http"
	"strings"
)

// Tests know the line of this fault.
func fault() {
	var stock map[string]int
	stock["A-1"]++
}

func init() {
	route("/panic", fault)
	route("/abort", func() { panic(http.ErrAbortHandler) })
	route("/marshal", func() { json.Marshal(math.NaN()) })
	route("/fatal", func() { log.Fatal("last words") })
	route("/recovered", func() {
		defer func() { recover() }()
		fault()
	})
	route("/rethrown", func() {
		defer func() { panic(recover()) }()
		fault()
	})
	route("/crash", func() {
		go fault()
		select {}
	})
	route("/chatter", func() {
		for range 100 {
			log.Print("chatter")
		}
		slog.Error(strings.Repeat("x", 5000))
	})
	http.HandleFunc("/thrown", func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			recover()
			w.WriteHeader(number(r))
		}()
		panic(errors.New("thrown"))
	})
}
