// Package cgo calls C.
package cgo

// static int twice(int n) { return 2 * n; }
import "C"

// Double has a line that tests know.
func Double(n int) int {
	if n > 0 && C.twice(1) == 2 {
		return int(C.twice(C.int(n)))
	}
	return 0
}
