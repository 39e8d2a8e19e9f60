package main

import (
	"net/http"
	"sync"
	"time"
)

// A job asks for one of two functions, by its number.
type job struct {
	n    int
	done chan int
}

var (
	unbuffered, buffered, selected, lazy = make(chan job), make(chan job, 4), make(chan job, 100), make(chan job, 4)
	forgotten                            = make(chan int, 100)
	startLazyWorker                      = sync.OnceFunc(func() { go serveQueue(lazy) })
	connections                          = make(chan *int, 2)
	list                                 = struct {
		sync.Mutex
		jobs []job
		wake chan struct{}
	}{wake: make(chan struct{}, 1)}
)

func init() {
	connections <- new(int)
	connections <- new(int)
	go serveQueue(unbuffered)
	go serveQueue(buffered)
	go serveSelected()
	go serveForgotten()
	go serveList()
	for path, submit := range map[string]func(job){
		"/unbuffered": func(j job) { unbuffered <- j },
		"/buffered":   func(j job) { buffered <- j },
		"/lazy":       func(j job) { startLazyWorker(); lazy <- j },
		"/pooled":     func(j job) { go usePool(j) },
		"/selected": func(j job) {
			select {
			case selected <- j:
			case <-time.After(time.Minute):
			}
		},
		"/list": func(j job) {
			list.Lock()
			list.jobs = append(list.jobs, j)
			list.Unlock()
			list.wake <- struct{}{}
		},
	} {
		http.HandleFunc(path, func(_ http.ResponseWriter, r *http.Request) {
			j := job{number(r), make(chan int, 1)}
			submit(j)
			<-j.done
		})
	}
	route("/forgotten", func() { forgotten <- 1 })
	route("/unread", func() { make(chan int, 1) <- 1 })
}

// serveQueue branches in the function that waits, which was entered before any request came.
func serveQueue(queue chan job) {
	for j := range queue {
		if j.n == 0 {
			evenJob()
		} else {
			oddJob()
		}
		j.done <- j.n
	}
}

func serveSelected() {
	for ticks := time.Tick(time.Millisecond); ; {
		select {
		case j := <-selected:
			usePool(j)
		case <-ticks:
			chore()
		}
	}
}

// usePool takes an item that another request has put back, and waits for a timer while it holds it.
func usePool(j job) {
	connection := <-connections
	<-time.After(50 * time.Microsecond)
	[]func(){evenJob, oddJob}[j.n]()
	connections <- connection
	j.done <- j.n
}

func serveForgotten() {
	for range forgotten {
		time.Sleep(5 * time.Millisecond)
		chore()
	}
}

func serveList() {
	for range list.wake {
		list.Lock()
		jobs := list.jobs
		list.jobs = nil
		list.Unlock()
		for _, j := range jobs {
			evenJob()
			j.done <- j.n
		}
	}
}

func evenJob() {}

func oddJob() {}
