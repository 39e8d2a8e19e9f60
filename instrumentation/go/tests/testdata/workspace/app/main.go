// A program that uses each feature of the go command that could trip a source rewriter.
package main

import (
	_ "embed"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"

	"example.com/app/cgo"
	"example.com/lib"
)

//go:embed note.txt
var note string

var (
	version     string
	initialised = func() bool { return note != "" && delicate() }()
)

//go:nosplit
func delicate() bool { return true }

func main() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "max=%d c=%d %s %s %s version=%s shared=%d initialised=%v\n", (&lib.Stack[int]{1, 3, 2}).Max(),
			cgo.Double(21), note, flavor(), origin(), version, lib.SharedLoopVariable(), initialised)
		_, file, line, _ := runtime.Caller(0)
		fmt.Fprintf(w, "%s:%d\n", file, line)
	}))
	fmt.Println("listening on", server.URL)
	select {}
}
