package main

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"iter"
	"net/http"
	"runtime"
	"sync"
	"time"
)

var released, outcome = make(chan bool), make(chan string)

func init() {
	http.HandleFunc("/parallel", parallel)
	http.HandleFunc("/release", func(w http.ResponseWriter, _ *http.Request) {
		released <- true
		fmt.Fprint(w, <-outcome)
	})
	work := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { chore() })
	http.Handle("/timeout", http.TimeoutHandler(work, time.Minute, ""))
	route("/late", late)
	route("/plumbing", plumbing)
	route("/timer", func() { time.AfterFunc(5*time.Millisecond, chore) })
	route("/coroutine", func() {
		next, stop := iter.Pull(func(func(int) bool) { chore() })
		defer stop()
		next()
	})
}

func parallel(_ http.ResponseWriter, r *http.Request) {
	rounds := number(r)
	var tasks sync.WaitGroup
	for range 8 {
		tasks.Add(1)
		go func() {
			defer tasks.Done()
			for range rounds {
				chore()
			}
		}()
	}
	tasks.Wait()
}

func late() {
	go func() {
		<-released
		chore()
		outcome <- fetch("")
	}()
}

// plumbing leaves goroutines and timers behind, none of which works for the request.
func plumbing() {
	fetch("")
	sql.OpenDB(struct{ driver.Connector }{})
	_, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	time.AfterFunc(time.Hour, cancel)
	time.AfterFunc(30*time.Second, chore).Stop()
	runtime.GC()
}
