// Each comment names the comparisons that its line makes, with n=-7 and s=word.

package main

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
)

type (
	colour string
	truth  bool
)

const red, green colour = "red", "green"

func init() {
	http.HandleFunc("/compare", func(_ http.ResponseWriter, r *http.Request) {
		n, s, done := number(r), r.FormValue("s"), make(chan bool)
		go func() { done <- compareAll(n, s) }()
		<-done
	})
	route("/flood", func() {
		for _, n := range make([]int, 100) {
			sink = n == 5
		}
		for n := 0; n < 100; n++ {
			sink = n == 1000 || strings.Repeat("x", 257) == "long"
		}
	})
}

func compareAll(n int, s string) bool {
	evaluations := 0
	once := func() int { evaluations++; return n }
	var named truth = n == 3
	outcomes := []bool{
		bool(named),
		once() < 1e3,                             // compares 1 -7 1000
		evaluations == 1,                         // compares 1 1 1
		12 >= n,                                  // compares 1 -7 12
		uint64(n) > 1<<63,                        // compares 1 18446744073709551609 9223372036854775808
		uint8(n) != 1<<len(s),                    // compares 1 249 16
		float64(n)/2 <= 1e6,                      // compares 7 -3.5 1000000
		float32(n) == 0.1,                        // compares 7 -7 0.1
		colour(s) == red,                         // compares 2 word red
		string([]byte(s)) == "sentence",          // compares 2 word sentence
		strings.HasPrefix(s, "pre"),              // compares 3 word pre
		bytes.HasSuffix([]byte(s), []byte("d")),  // compares 4 word d
		strings.Index(s, "or") > 0,               // compares 5 word or; 1 1 0
		strings.EqualFold(s, "Word"),             // compares 6 word Word
		slices.Contains([]colour{red}, "blue"),   // compares 2 blue red
		slices.Contains([]int{4, 5}, n),          // compares 1 -7 4; 1 -7 5
		bytes.Equal([]byte(s), []byte("phrase")), // compares 2 word phrase
	}
	switch colour(s) { // compares 2 word red; 2 word green
	case red, green, colour(s + s):
		return false
	}
	switch code := int16(n); code { // compares 1 -7 -8; 1 -7 97
	case -8, 'a':
		return false
	}
	return outcomes[0]
}
