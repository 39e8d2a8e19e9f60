package rewrite

import "sort"

// Edits are changes to a text, by byte offsets into the original. They must not overlap. Those at
// one offset apply in the order in which they were made.
type Edits []edit

type edit struct {
	from, to int
	text     string
}

// Replace inserts the text if from equals to.
func (e *Edits) Replace(from, to int, text string) { *e = append(*e, edit{from, to, text}) }

// Apply returns the changed text.
func (e Edits) Apply(original []byte) []byte {
	sort.SliceStable(e, func(i, j int) bool { return e[i].from < e[j].from })
	var changed []byte
	done := 0
	for _, edit := range e {
		changed = append(append(changed, original[done:edit.from]...), edit.text...)
		done = edit.to
	}
	return append(changed, original[done:]...)
}
