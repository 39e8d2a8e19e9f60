// Taps in the libraries that the service imports, where its input is often checked. They get no probes, so their
// code never counts as coverage.

package rewrite

import (
	"fmt"
	"go/ast"
	"slices"
)

// inLibrary marks the sites of these taps. It is the constant of agent/compare.go.
const inLibrary = 1 << 31

const dependencySupport = `package %s

import _sf_unsafe "unsafe"

type _sf_local struct {
	saturated *[256]uint32
	asks      bool
}

//go:linkname _sf_localState runtime.spanfuzzLocalState
func _sf_localState() *_sf_local
`

// Dependency rewrites the files in place, as Package does, but gives them only taps.
func Dependency(importPath string, files []*File, options Options) (*File, error) {
	positions, trees, err := parse(files)
	if err != nil {
		return nil, err
	}
	known := check(importPath, positions, trees, options.Imports)
	tapped := taps{hasGenerics: options.HasGenerics}
	for i, file := range files {
		if file.Scaffolding {
			continue
		}
		w := walker{facts: known, taps: &tapped, start: trees[i].FileStart, assigned: map[ast.Expr]bool{}, isDependency: true}
		w.inBody = true
		delicate := delicateFunctions(trees[i])
		for _, declaration := range trees[i].Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && !delicate[function] && known.takesText(function) {
				w.tapFunction(function.Body)
			}
		}
		if len(w.edits) > 0 {
			file.Text, file.Changed = w.edits.Apply(file.Text), true
		}
	}
	if tapped.sites == 0 {
		return nil, nil
	}
	text := fmt.Sprintf(dependencySupport, trees[0].Name.Name) + tapped.support(inLibrary)
	return &File{Name: "taps.go", Text: []byte(text)}, nil
}

// takesText tells the functions that may be given a part of the input. The others, which include most of those that
// only compute, run as they are.
func (f facts) takesText(function *ast.FuncDecl) bool {
	isText := func(parameter *ast.Field) bool { return isString(f.TypeOf(parameter.Type)) }
	return function.Body != nil && slices.ContainsFunc(function.Type.Params.List, isText)
}

func (w *walker) tapFunction(body *ast.BlockStmt) {
	edits, sites := len(w.edits), w.sites
	w.insert(body.Lbrace+1, "_sf := _sf_localState(); _ = _sf;")
	w.walk(body)
	if w.sites == sites {
		w.edits = w.edits[:edits]
	}
}

func (w *walker) visitDependency(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.FuncLit:
		// It may run on another goroutine than the function around it.
		w.tapFunction(node.Body)
		return false
	case *ast.ForStmt:
		w.counting = counter(node)
	case *ast.SwitchStmt:
		w.walk(node.Init)
		tapped := w.switchTag(node)
		for _, clause := range node.Body.List {
			w.walkCase(clause.(*ast.CaseClause), tapped)
			w.walk(&ast.BlockStmt{List: clause.(*ast.CaseClause).Body})
		}
		return false
	}
	return w.tap(node)
}
