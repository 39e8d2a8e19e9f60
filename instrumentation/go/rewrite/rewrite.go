// Package rewrite puts a probe on every control-flow edge of a package's source, and a tap on its
// comparisons, and lists its constants.
//
// It adds lines only at the end of a file, so line numbers, comments and compiler directives stay as
// they were. Probes need no types, and nothing needs a newer Go than the source does, from 1.9 on.
package rewrite

import (
	_ "embed"
	"encoding/binary"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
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
	// Scaffolding is compiled with the package, but is not the service's own code.
	Scaffolding bool
}

// A site is the key of an edge, but for its ordinal.
type site struct {
	file, function string
	line, column   int
}

type edge struct {
	site
	implicit bool
}

//go:embed support.go.txt
var support string

//go:embed compare.go.txt
var compareSupport string

// Options are what the compiler knows of a package besides its files.
type Options struct {
	// Without an importer, the files get only edges.
	Imports     types.Importer
	HasGenerics bool
}

func parse(files []*File) (*token.FileSet, []*ast.File, error) {
	positions := token.NewFileSet()
	var trees []*ast.File
	for _, file := range files {
		syntax, err := parser.ParseFile(positions, file.Name, file.Text, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return nil, nil, err
		}
		trees = append(trees, syntax)
	}
	return positions, trees, nil
}

// Package rewrites the files in place. It returns the file that defines their probes and registers
// their keys and constants, which must be compiled first, or nil if they have none.
func Package(importPath string, files []*File, options Options) (*File, error) {
	positions, trees, err := parse(files)
	if err != nil {
		return nil, err
	}
	known := check(importPath, positions, trees, options.Imports)

	plain := findPlainFunctions(known, files, trees)

	var edges []edge
	tapped := taps{hasGenerics: options.HasGenerics}
	constants := newCatalogue(known)
	for i, file := range files {
		if file.Scaffolding {
			continue
		}
		locate := func(function string, at token.Pos) site {
			place := positions.PositionFor(at, file.Derived)
			return site{importPath + "/" + filepath.Base(place.Filename), function, place.Line, place.Column}
		}
		w := walker{facts: known, plain: plain, taps: &tapped, start: trees[i].FileStart, assigned: map[ast.Expr]bool{}}
		w.newEdge = func(function string, at token.Pos, implicit bool) int {
			edges = append(edges, edge{locate(function, at), implicit})
			return len(edges) - 1
		}
		w.file(trees[i])
		if len(w.edits) > 0 {
			copies := plain.copies(known, positions, trees[i], file.Text)
			file.Text, file.Changed = append(w.edits.Apply(file.Text), copies...), true
		}
		constants.file(locate("", trees[i].Package).file, trees[i])
	}
	frames := constants.finish()
	if len(edges) == 0 && len(frames) == 0 {
		return nil, nil
	}

	name, mainPath := trees[0].Name.Name, ""
	if name == "main" {
		mainPath = importPath
	}
	table, names := encodeEdges(edges)
	text := fmt.Sprintf(support, name, mainPath, len(edges), table, names, frames)
	if tapped.sites > 0 {
		text += tapped.support(0)
	}
	return &File{Name: "probes.go", Text: []byte(text)}, nil
}

// Skipped returns a file that counts its package among those that could not be instrumented.
func Skipped(files []*File) *File {
	if name := PackageName(files); name != "" {
		return &File{Name: "skipped.go", Text: []byte(fmt.Sprintf(skipped, name))}
	}
	return nil
}

// PackageName is empty if no file has a sound package clause.
func PackageName(files []*File) string {
	for _, file := range files {
		if syntax, err := parser.ParseFile(token.NewFileSet(), "", file.Text, parser.PackageClauseOnly); err == nil {
			return syntax.Name.Name
		}
	}
	return ""
}

//go:embed skipped.go.txt
var skipped string

// encodeEdges packs keys into two strings, which cost the compiler and the process's start nothing.
// A site is four big-endian uint32: where "file\x00function\x00" is in names, line, column, ordinal.
// The ordinal is doubled, and its lowest bit marks an implicit edge.
func encodeEdges(edges []edge) (table, names []byte) {
	offsets := map[string]int{}
	ordinals := map[site]int{}
	for _, e := range edges {
		s, last := e.site, 2*ordinals[e.site]
		if e.implicit {
			last++
		}
		pair := s.file + "\x00" + s.function + "\x00"
		if _, known := offsets[pair]; !known {
			offsets[pair] = len(names)
			names = append(names, pair...)
		}
		for _, field := range []int{offsets[pair], s.line, s.column, last} {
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
