// What the code required of its input and did not get, from the hooks in parsers and validators.

package agent

import (
	"slices"
	"strings"
	"unsafe"
)

const maxRequirements = 256

// An requirement has one of the protocol's kinds, which graft/hosts/require.go lists.
type requirement struct {
	kind            uint8
	value, expected string
}

// required copies the texts before it stores them, as they may lie on a stack.
func required(owner unsafe.Pointer, kind uint8, value, wanted string) {
	if len(value) > maxOperand || len(wanted) > maxMessage {
		return
	}
	s := (*span)(owner)
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &s.effects.requirements
	if len(*list) < maxRequirements && !slices.Contains(*list, requirement{kind, value, wanted}) {
		*list = append(*list, requirement{kind, strings.Clone(value), strings.Clone(wanted)})
	}
}
