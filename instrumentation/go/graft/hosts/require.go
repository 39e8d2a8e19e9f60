//go:build ignore

// Joins each package that tells the agent what it required of an input.

package library

import _ "unsafe"

// The protocol's kinds of requirement.
const (
	spanfuzzPattern = iota + 1
	spanfuzzExample
	spanfuzzRange
	spanfuzzParameter
)

// spanfuzzAsks tells whether this goroutine's span has asked for comparisons.
//
//go:linkname spanfuzzAsks runtime.spanfuzzAsks
func spanfuzzAsks() bool

//go:noescape
//go:linkname spanfuzzRequire runtime.spanfuzzRequire
func spanfuzzRequire(kind uint8, value, expected string)

// spanfuzzParsed is deferred by a parser, with a text that it accepts.
func spanfuzzParsed(err *error, value, example string) {
	if *err != nil {
		spanfuzzRequire(spanfuzzExample, value, example)
	}
}
