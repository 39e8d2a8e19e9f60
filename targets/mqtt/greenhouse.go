package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
)

const maxBeds = 100_000

// A bed has the last percentage that each of its probes read.
type bed [12]int

type greenhouse struct {
	mutex sync.Mutex
	beds  map[string]*bed
}

func (g *greenhouse) plant(w http.ResponseWriter, _ *http.Request) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if len(g.beds) == maxBeds {
		clear(g.beds)
	}
	id := rand.Text()
	g.beds[id] = &bed{}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"id":%q}`, id)
}

// read takes a message to beds/ID/moisture. It has nobody to refuse, so a bad one is dropped.
func (g *greenhouse) read(topic string, payload []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("a reading was lost", "cause", cause)
		}
	}()
	g.mutex.Lock()
	defer g.mutex.Unlock()
	probes := g.beds[strings.Split(topic, "/")[1]]
	var reading struct{ Probe, Percent int }
	if probes == nil || json.Unmarshal(payload, &reading) != nil {
		return
	}
	// The planted fault: there is no probe with the number of probes.
	if reading.Probe < 0 || reading.Probe > len(probes) {
		return
	}
	probes[reading.Probe] = min(max(reading.Percent, 0), 100)
}
