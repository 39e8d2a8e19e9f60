// Command standin is no real service. It speaks the agent protocol with made-up edges, so that a benchmark can give the
// fuzzer a map and a corpus of any size while all else stays the same.
//
// It announces EDGES edges. Every request runs the same few, spread over the whole map. POST /allow?bodies=N lets the
// next N bodies that are new each run one edge of its own, for good. GET /served is the number of tagged requests.
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
)

const (
	common  = 50
	maxBody = 256
)

type standin struct {
	edges int

	mutex   sync.Mutex
	links   map[uint64]*link
	own     map[string]int
	allowed int
	served  uint64
}

func main() {
	edges, err := strconv.Atoi(os.Getenv("EDGES"))
	if err != nil || edges < 2*common {
		log.Fatalf("EDGES must be a number of at least %d", 2*common)
	}
	s := &standin{edges: edges, links: map[uint64]*link{}, own: map[string]int{}}
	agent, service := listen(), listen()
	fmt.Println("the agent listens on", agent.Addr())
	fmt.Println("listening on", service.Addr())
	go s.accept(agent)
	log.Fatal(http.Serve(service, s))
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	return listener
}

func (s *standin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	s.mutex.Lock()
	defer s.mutex.Unlock()

	prefix, serial, call, isTagged := readTag(r.Header.Get("Baggage"))
	switch link := s.links[prefix]; {
	case isTagged && link != nil:
		s.served++
		w.Header().Set("Spanfuzz-Ack", fmt.Sprintf("%016x", s.served))
		link.report(serial, call, s.served, s.run(string(body)))
	case r.URL.Path == "/allow":
		s.allowed, _ = strconv.Atoi(r.URL.Query().Get("bodies"))
	case r.URL.Path == "/served":
		fmt.Fprint(w, s.served)
	}
}

// run gives the edges of a request. The common ones are even, and those of one body odd.
func (s *standin) run(body string) []int {
	edges := make([]int, common, common+1)
	for i := range edges {
		edges[i] = i * (s.edges / common) &^ 1
	}
	if _, known := s.own[body]; !known && s.allowed > 0 && len(body) <= maxBody && len(s.own) < s.edges/2 {
		s.allowed--
		s.own[body] = 2*len(s.own) + 1
	}
	if edge, known := s.own[body]; known {
		edges = append(edges, edge)
	}
	return edges
}

func readTag(baggage string) (prefix, serial, call uint64, ok bool) {
	_, tag, _ := strings.Cut(baggage, "spanfuzz=")
	if len(tag) < 49 {
		return
	}
	prefix, _ = strconv.ParseUint(tag[:16], 16, 64)
	serial, _ = strconv.ParseUint(tag[16:32], 16, 64)
	call, _ = strconv.ParseUint(tag[33:49], 16, 64)
	return prefix, serial, call, call != 0
}
