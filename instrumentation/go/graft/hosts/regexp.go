//go:build ignore

// Reports the texts that do not match.

package regexp

import "io"

func (re *Regexp) doExecute(r io.RuneReader, b []byte, s string, pos int, ncap int, dstCap []int) []int {
	found := re.spanfuzzExecute(r, b, s, pos, ncap, dstCap)
	// A search for further matches always ends in a failure.
	if found == nil && r == nil && pos == 0 && spanfuzzAsks() {
		spanfuzzRequire(spanfuzzPattern, s+string(b), re.expr)
	}
	return found
}
