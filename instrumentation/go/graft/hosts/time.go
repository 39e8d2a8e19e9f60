//go:build ignore

// Carries a span into the function of a time.AfterFunc.

package time

import _ "unsafe"

//go:linkname spanfuzzBindTimer runtime.spanfuzzBindTimer
func spanfuzzBindTimer(delay int64, run func()) any

//go:linkname spanfuzzAdoptTimer runtime.spanfuzzAdoptTimer
func spanfuzzAdoptTimer(bound any) func()

func spanfuzzFire(bound any, _ uintptr, _ int64) {
	go func() { spanfuzzAdoptTimer(bound)() }()
}
