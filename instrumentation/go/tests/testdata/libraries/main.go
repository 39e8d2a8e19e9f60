// A service that is traced by OpenTelemetry, calls itself over h2c, and logs through the common libraries.
package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/h2c"
)

func main() {
	otel.SetTracerProvider(trace.NewTracerProvider())
	otel.SetTextMapPropagator(propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}))
	server := httptest.NewServer(h2c.NewHandler(otelhttp.NewHandler(http.DefaultServeMux, "libraries"), &http2.Server{}))
	transport := &http.Transport{Protocols: &http.Protocols{}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client := &http.Client{Transport: otelhttp.NewTransport(transport)}

	http.HandleFunc("/log", logs)
	http.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "baggage: ", r.Header["Baggage"], " traceparent: ", r.Header["Traceparent"])
	})
	http.HandleFunc("/call", func(w http.ResponseWriter, r *http.Request) {
		request, _ := http.NewRequestWithContext(r.Context(), "GET", server.URL+"/echo", nil)
		if response, err := client.Do(request); err == nil {
			defer response.Body.Close()
			io.Copy(w, response.Body)
		}
	})
	fmt.Println("listening on", server.URL)
	select {}
}
