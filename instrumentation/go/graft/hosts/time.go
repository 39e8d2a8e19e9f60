//go:build ignore

// Carries a span into the function of a time.AfterFunc, and reports the times that do not parse.

package time

import _ "unsafe"

//go:linkname spanfuzzBindTimer runtime.spanfuzzBindTimer
func spanfuzzBindTimer(delay int64, run func()) any

//go:linkname spanfuzzAdoptTimer runtime.spanfuzzAdoptTimer
func spanfuzzAdoptTimer(bound any) func()

func spanfuzzFire(bound any, _ uintptr, _ int64) {
	go func() { spanfuzzAdoptTimer(bound)() }()
}

func parse(layout, value string, defaultLocation, local *Location) (Time, error) {
	parsed, err := spanfuzzParse(layout, value, defaultLocation, local)
	if err != nil && spanfuzzAsks() {
		spanfuzzRequire(spanfuzzExample, value, Date(2032, November, 28, 22, 44, 55, 0, UTC).Format(layout))
	}
	return parsed, err
}
