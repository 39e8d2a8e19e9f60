//go:build ignore

// Joins each package that implements http.ResponseWriter, to tell the agent of a 5xx status.

package library

import _ "unsafe"

//go:linkname spanfuzzErrorStatus runtime.spanfuzzErrorStatus
func spanfuzzErrorStatus(status int, written bool)

func spanfuzzWriteHeader(status int) {
	if status >= 500 {
		spanfuzzErrorStatus(status, true)
	}
}
