package graft

import (
	"strings"
	"testing"

	"spanfuzz/rewrite"
)

func TestOnlyAResponseWritersMethodIsHooked(t *testing.T) {
	for source, hooked := range map[string]bool{
		"func (w *W[T]) WriteHeader(n int) { w.n = n }":         true,
		"func (W) WriteHeader(\n\tn int,\n) {}":                 true,
		"func (W) WriteHeader(int) {}":                          false,
		"func (W) WriteHeader(_ int) {}":                        false,
		"func (W) WriteHeader(n *Header) {}":                    false,
		"func (W) WriteHeader(n int) error { return nil }":      false,
		"const template = `\nfunc (W) WriteHeader(n int) {}\n`": false,
		"func (W) WriteHeader(n int) {":                         false,
	} {
		file := &rewrite.File{Name: "w.go", Text: []byte("package p\n" + source)}
		text := string(writerHooks(file).Apply(file.Text))
		if strings.Contains(text, "{ spanfuzzWriteHeader(n);") != hooked || !hooked && text != string(file.Text) {
			t.Errorf("%q became %q", source, text)
		}
	}
}
