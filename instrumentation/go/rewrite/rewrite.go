// Package rewrite puts a probe on every control-flow edge of a package's source.
//
// It only inserts text, and never a line break, so line numbers, comments and compiler directives
// stay as they were. It needs no types, and writes nothing that Go 1.0 would not accept.
package rewrite

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
)

// A File is a source file on its way to the compiler.
type File struct {
	Name    string // without its folder
	Text    []byte
	Changed bool
	// Derived marks the output of cgo or cover, whose line directives point back at the real source.
	Derived bool
}

// A site is the key of an edge, but for its ordinal.
type site struct {
	file, function string
	line, column   int
}

//go:embed support.go.txt
var support string

// Package rewrites the files in place. It returns the file that defines their probes and registers
// their keys, which must be compiled first, or nil if they have no edges.
func Package(importPath string, files []*File) (*File, error) {
	var sites []site
	var name string
	for _, file := range files {
		positions := token.NewFileSet()
		syntax, err := parser.ParseFile(positions, file.Name, file.Text, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		name = syntax.Name.Name
		w := walker{start: syntax.FileStart}
		w.newEdge = func(function string, at token.Pos) int {
			place := positions.PositionFor(at, file.Derived)
			sites = append(sites, site{importPath + "/" + filepath.Base(place.Filename), function, place.Line, place.Column})
			return len(sites) - 1
		}
		w.file(syntax)
		if len(w.edits) > 0 {
			file.Text, file.Changed = w.edits.Apply(file.Text), true
		}
	}
	if len(sites) == 0 {
		return nil, nil
	}
	mainPath := ""
	if name == "main" {
		mainPath = importPath
	}
	table, names := encodeSites(sites)
	text := fmt.Sprintf(support, name, mainPath, len(sites), table, names)
	return &File{Name: "probes.go", Text: []byte(text)}, nil
}

// Skipped returns a file that counts its package among those that could not be instrumented.
func Skipped(files []*File) *File {
	for _, file := range files {
		if syntax, err := parser.ParseFile(token.NewFileSet(), "", file.Text, parser.PackageClauseOnly); err == nil {
			return &File{Name: "skipped.go", Text: []byte(fmt.Sprintf(skipped, syntax.Name.Name))}
		}
	}
	return nil
}

//go:embed skipped.go.txt
var skipped string

// encodeSites packs keys into two strings, which cost the compiler and the process's start nothing.
// A site is four big-endian uint32: where "file\x00function\x00" is in names, line, column, ordinal.
func encodeSites(sites []site) (table, names []byte) {
	offsets := map[string]int{}
	ordinals := map[site]int{}
	for _, s := range sites {
		pair := s.file + "\x00" + s.function + "\x00"
		if _, known := offsets[pair]; !known {
			offsets[pair] = len(names)
			names = append(names, pair...)
		}
		for _, field := range []int{offsets[pair], s.line, s.column, ordinals[s]} {
			table = binary.BigEndian.AppendUint32(table, uint32(field))
		}
		ordinals[s]++
	}
	return table, names
}

// functionName is like `size` or `Cart.Add`.
func functionName(function *ast.FuncDecl) string {
	name := function.Name.Name
	if function.Recv != nil {
		for _, receiver := range function.Recv.List {
			found := false
			ast.Inspect(receiver.Type, func(node ast.Node) bool {
				if owner, ok := node.(*ast.Ident); ok && !found {
					name, found = owner.Name+"."+name, true
				}
				return !found
			})
		}
	}
	return name
}

// delicateFunctions finds those whose directives forbid a probe, which may grow the stack, allocate
// or yield. A directive holds for the next declaration, even across a blank line.
func delicateFunctions(syntax *ast.File) map[ast.Decl]bool {
	delicate := map[ast.Decl]bool{}
	declarations := syntax.Decls
	for _, group := range syntax.Comments {
		for len(declarations) > 0 && declarations[0].Pos() < group.Pos() {
			declarations = declarations[1:]
		}
		for _, comment := range group.List {
			switch directive, _, _ := strings.Cut(comment.Text, " "); directive {
			case "//go:nosplit", "//go:norace", "//go:systemstack", "//go:nowritebarrier", "//go:nowritebarrierrec",
				"//go:uintptrkeepalive", "//go:cgo_unsafe_args":
				if len(declarations) > 0 {
					delicate[declarations[0]] = true
				}
			}
		}
	}
	return delicate
}
