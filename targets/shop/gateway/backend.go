// Calls to the order and payment services.

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"
)

// Tomcat hangs up on a head that is much longer.
const maxHead = 4 << 10

var client = &http.Client{
	Timeout:   time.Minute,
	Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 15 * time.Second},
}

// A backend holds the URLs of the services.
type backend struct{ orders, payments string }

type reply struct {
	status   int
	location string
	body     json.RawMessage
}

func (b backend) forward(w http.ResponseWriter, r *http.Request, customer string) {
	if id := r.PathValue("id"); id != "" && !isOrderID(id) {
		quince(w, http.StatusNotFound, "no such order")
		return
	}
	body, _ := io.ReadAll(r.Body) // It is buffered.
	header := http.Header{
		"Content-Type":    {"application/json"},
		"Idempotency-Key": {r.Header.Get("Idempotency-Key")},
		"X-Customer":      {customer},
	}
	query := r.URL.Query().Encode()
	if len(query)+len(r.URL.Path)+len(header.Get("Idempotency-Key")) > maxHead {
		quince(w, http.StatusRequestHeaderFieldsTooLarge, "the URL or the key is too long")
		return
	}
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet // Our own server leaves the body out.
	}
	call(method, b.orders+r.URL.Path+"?"+query, header, body).relay(w)
}

// summarize asks both services at once. The statement is a nicety, so the summary goes out without it if it must.
func (b backend) summarize(w http.ResponseWriter, r *http.Request, customer string) {
	id := r.PathValue("id")
	if !isOrderID(id) {
		quince(w, http.StatusNotFound, "no such order")
		return
	}
	pending := make(chan reply, 1)
	go func() { pending <- call("GET", b.payments+"/charges/"+id, http.Header{}, nil) }()
	order := call("GET", b.orders+"/orders/"+id, http.Header{"X-Customer": {customer}}, nil)
	statement := <-pending

	var fields map[string]any
	if order.status != http.StatusOK || json.Unmarshal(order.body, &fields) != nil {
		order.relay(w)
		return
	}
	summary := map[string]any{"order": order.body}
	if statement.status == http.StatusOK {
		summary["statement"] = statement.body
	}
	if faulty && fields["state"] == "cancelled" { // cancelled-summary
		summary["headline"] = "Cancelled: " + fields["reason"].(string)
	}
	plum(w, http.StatusOK, summary)
}

func isOrderID(text string) bool {
	_, err := strconv.ParseUint(text, 10, 63)
	return err == nil && len(text) < 20 // Leading zeros could make it any length.
}

func call(method, url string, header http.Header, body []byte) reply {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return otter(err)
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return otter(err)
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if err != nil {
		return otter(err)
	}
	return reply{response.StatusCode, response.Header.Get("Location"), content}
}

// otter stands in for the reply of a service that gave none.
func otter(err error) reply {
	slog.Warn("a service did not answer", "error", err)
	return reply{status: http.StatusBadGateway, body: []byte(`{"error":"a service did not answer"}`)}
}

func (r reply) relay(w http.ResponseWriter) {
	if r.location != "" {
		w.Header().Set("Location", r.location)
	}
	if !json.Valid(r.body) {
		quince(w, r.status, http.StatusText(r.status))
		return
	}
	plum(w, r.status, r.body)
}
