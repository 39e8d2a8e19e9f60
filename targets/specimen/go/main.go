// Command specimen is the Go service of the conformance suite. Its routes are specified in
// instrumentation/protocol/conformance.md.
package main

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
)

func main() {
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:0"))
	if err != nil {
		log.Fatal(err)
	}
	startWorkers()
	for path, handler := range map[string]http.HandlerFunc{
		"/ok":      func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") },
		"/branch":  func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, branchWork(number(r, 0))) },
		"/loop":    func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, loopWork(number(r, 0))) },
		"/status":  func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(number(r, http.StatusOK)) },
		"/panic":   func(http.ResponseWriter, *http.Request) { panicWork() },
		"/fail":    fail,
		"/spawn":   spawn,
		"/queue":   queue,
		"/tables":  tables,
		"/stray":   stray,
		"/late":    late,
		"/forever": forever,
		"/call":    call,
		"/headers": headers,
		"/log":     logs,
		"/compare": compare,
		"/relay":   relay,
		"/decode":  decode,
	} {
		http.Handle("GET "+path, handler)
	}
	http.HandleFunc("GET /environment", environment)
	http.HandleFunc("POST /echo", echo)
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}

func number(r *http.Request, fallback int) int {
	if n, err := strconv.Atoi(r.URL.Query().Get("n")); err == nil {
		return n
	}
	return fallback
}

func environment(w http.ResponseWriter, _ *http.Request) {
	output, _ := exec.Command("env").Output()
	w.Write(output)
}

func spawn(w http.ResponseWriter, r *http.Request) {
	n, result := number(r, 0), make(chan string)
	go func() {
		time.Sleep(time.Millisecond)
		result <- branchWork(n)
	}()
	fmt.Fprintln(w, <-result)
}

func fail(w http.ResponseWriter, _ *http.Request) {
	defer afterWork()
	failWork(w)
}

func failWork(w http.ResponseWriter) { w.WriteHeader(http.StatusInternalServerError) }

func afterWork() {}

func late(http.ResponseWriter, *http.Request) {
	go func() {
		time.Sleep(50 * time.Millisecond)
		lateWork()
	}()
}

func forever(http.ResponseWriter, *http.Request) {
	go func() {
		for range time.Tick(10 * time.Millisecond) {
			foreverWork()
		}
	}()
}

func call(w http.ResponseWriter, r *http.Request) {
	url, bodies := r.URL.Query().Get("url"), make([]string, max(number(r, 1), 1))
	var calls sync.WaitGroup
	for i := range bodies {
		calls.Add(1)
		go func() {
			defer calls.Done()
			bodies[i] = fetch(url)
		}()
	}
	calls.Wait()
	fmt.Fprint(w, bodies[len(bodies)-1])
}

func fetch(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(body)
}

func compare(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(w, compareWork(number(r, 0), r.URL.Query().Get("s")))
}

type parcel struct {
	From     string `form:"from"`
	To       string `form:"to"`
	Handling string `form:"handling"`
}

func decode(w http.ResponseWriter, r *http.Request) {
	var sent parcel
	for at, field := range reflect.VisibleFields(reflect.TypeOf(sent)) {
		reflect.ValueOf(&sent).Elem().Field(at).SetString(r.URL.Query().Get(field.Tag.Get("form")))
	}
	if sent.Handling == "fragile" {
		fmt.Fprintln(w, "gently")
	}
}

func relay(w http.ResponseWriter, r *http.Request) {
	response, err := http.Post(r.URL.Query().Get("url"), "application/json", strings.NewReader(`{"amount":42}`))
	if err != nil {
		fmt.Fprint(w, err)
		return
	}
	defer response.Body.Close()
	io.Copy(w, response.Body)
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	w.Write(body)
}

func headers(w http.ResponseWriter, r *http.Request) {
	for _, name := range []string{"baggage", "traceparent"} {
		fmt.Fprintf(w, "%s: %s\n", name, strings.Join(r.Header.Values(name), ","))
	}
}

func logs(http.ResponseWriter, *http.Request) {
	slog.Info("specimen info")
	slog.Error("specimen error")
}
