// A service on the standard library alone, with a route for each thing that the agent follows.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
)

var server = httptest.NewUnstartedServer(http.DefaultServeMux)

func main() {
	protocol := os.Getenv("PROTOCOL")
	server.EnableHTTP2 = protocol == "h2"
	if protocol == "tls" || protocol == "h2" {
		server.StartTLS()
	} else {
		server.Start()
	}
	self, _ := url.Parse(server.URL + "/echo")
	http.Handle("/proxy", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL = self }})
	http.Handle("/redirect", http.RedirectHandler("/echo", http.StatusFound))
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "baggage: ", r.Header["Baggage"], " traceparent: ", r.Header["Traceparent"])
	})
	http.HandleFunc("/call", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, fetch(r.FormValue("to"))) })
	http.HandleFunc("/mirror", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/mirror")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		io.Copy(w, io.LimitReader(strings.NewReader(string(body)), int64(len(body))))
	})
	http.HandleFunc("/post", func(w http.ResponseWriter, r *http.Request) {
		response, _ := server.Client().Post(server.URL+"/mirror?q=1", "text/sent", strings.NewReader(strings.Repeat("x", number(r))))
		defer response.Body.Close()
		length, _ := io.Copy(io.Discard, response.Body)
		fmt.Fprint(w, length)
	})
	http.HandleFunc("/writer", func(w http.ResponseWriter, r *http.Request) {
		_, flusher := w.(http.Flusher)
		_, hijacker := w.(http.Hijacker)
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintf(w, "%s flusher=%v hijacker=%v", r.Proto, flusher, hijacker)
	})
	http.HandleFunc("/hijack", func(w http.ResponseWriter, _ *http.Request) {
		socket, _, _ := w.(http.Hijacker).Hijack()
		socket.Close()
	})
	fmt.Println("listening on", server.URL)
	select {}
}

func fetch(path string) string {
	if path == "" {
		path = "/echo?secret=1"
	}
	response, err := server.Client().Get(server.URL + path)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func number(r *http.Request) int {
	n, _ := strconv.Atoi(r.FormValue("n"))
	return n
}

func route(path string, work func()) {
	http.HandleFunc(path, func(http.ResponseWriter, *http.Request) { work() })
}
