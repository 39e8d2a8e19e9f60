package main

import (
	"net/http"
	"slices"
)

var sink bool

// Each decision is built so that an outcome can be told from the others only by an implicit edge.
var decisions = map[string]func(n int){
	"missingElse": func(n int) {
		if n == 1 {
			chore()
		}
	},
	"missingDefault": func(n int) {
		switch n {
		case 1:
		}
	},
	"and": func(n int) { sink := n == 1 && sink; _ = sink },
	"or":  func(n int) { sink := n == 1 || sink; _ = sink },
	"loopExit": func(n int) {
		for i := 0; i < n; i++ {
			break
		}
	},
	"rangeExit": func(n int) {
	outer:
		for range n {
			for {
				break outer
			}
		}
	},
	"iteratorExit": func(n int) {
		for range slices.Values(make([]int, n)) {
			break
		}
	},
	"fallingThrough": func(n int) {
		switch n {
		case 0:
			fallthrough
		case 1:
		}
	},
	"typeSwitch": func(n int) {
		switch []any{1, "", nil}[n].(type) {
		case int:
		case string:
		}
	},
	"selecting": func(n int) {
		select {
		case make(chan int, n) <- 1:
		default:
		}
	},
	"jumping": func(n int) {
		if n == 0 {
			goto end
		}
	end:
	},
}

func init() {
	http.HandleFunc("/decide", func(_ http.ResponseWriter, r *http.Request) { decisions[r.FormValue("f")](number(r)) })
}
