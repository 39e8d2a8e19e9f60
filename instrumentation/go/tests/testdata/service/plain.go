package main

import (
	"fmt"
	"net/http"
	"runtime/debug"
)

func init() {
	http.HandleFunc("/sum", func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				w.Write(debug.Stack())
			}
		}()
		fmt.Fprint(w, row{1, 2, 3}.sum(number(r), 10, 20))
	})
}

type row []int

func (r row) sum(count int, more ...int) (total int) {
	for i := range count {
		total += r.at(i)
	}
	return total + len(more)
}

func (r row) at(i int) int { return r[i] }
