// The workers that live as long as the service.

package main

import (
	"fmt"
	"net/http"
	"sync"
)

type job struct {
	work func()
	done chan bool
}

var (
	jobs = make(chan job, 16)
	// classes gives each byte one of eight classes.
	classes [256]byte
	strays  = struct {
		sync.Mutex
		count int
	}{}
	strayCame = sync.NewCond(&strays)
)

func startWorkers() {
	for b := range classes {
		classes[b] = byte(b * 5 % 8)
	}
	go serveJobs()
	go serveStrays()
}

func serveJobs() {
	for next := range jobs {
		next.work()
		next.done <- true
	}
}

func inWorker(work func()) {
	done := make(chan bool)
	jobs <- job{work, done}
	<-done
}

func queue(w http.ResponseWriter, r *http.Request) {
	n, name := number(r, 0), ""
	inWorker(func() { name = branchWork(n) })
	fmt.Fprint(w, name)
}

func tables(w http.ResponseWriter, r *http.Request) {
	s, passed := r.URL.Query().Get("s"), false
	inWorker(func() { passed = tableWork(s) })
	if passed {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func tableWork(s string) bool {
	return len(s) >= 7 && classes[s[0]] == 3 && classes[s[1]] == 6 && classes[s[2]] == 2 && classes[s[3]] == 7 &&
		classes[s[4]] == 4 && classes[s[5]] == 2 && classes[s[6]] == 3
}

func stray(http.ResponseWriter, *http.Request) {
	strays.Lock()
	defer strays.Unlock()
	strays.count++
	strayCame.Signal()
}

func serveStrays() {
	strays.Lock()
	for {
		for ; strays.count > 0; strays.count-- {
			strayWork()
		}
		strayCame.Wait()
	}
}

func strayWork() { chores.Add(1) }
