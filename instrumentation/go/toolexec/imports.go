package toolexec

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"strings"
)

// imports reads the packages that the go command has compiled for this one. They are listed in the
// compiler's -importcfg, in lines like `packagefile fmt=/path` and `importmap alias=real`.
func (c *compile) imports() types.Importer {
	text, _ := os.ReadFile(c.flag("-importcfg"))
	entries := map[string]string{}
	for _, line := range strings.Split(string(text), "\n") {
		name, value, _ := strings.Cut(line, "=")
		entries[name] = value
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if actual, ok := entries["importmap "+path]; ok {
			path = actual
		}
		return os.Open(entries["packagefile "+path])
	})
}
