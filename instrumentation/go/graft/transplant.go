// Turns package agent into files of net/http: its names get a prefix, and `http.X` becomes `X`.

package graft

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"spanfuzz/rewrite"
)

const namePrefix = "spanfuzz_"

var linkname = regexp.MustCompile(`(?m)^//go:linkname `)

func transplantAgent(tree fs.FS) ([]*rewrite.File, error) {
	paths, err := fs.Glob(tree, "agent/*.go")
	if err != nil {
		return nil, err
	}
	var files []*rewrite.File
	var trees []*ast.File
	declared := map[string]bool{}
	for _, name := range paths {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return nil, err
		}
		syntax, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		declare(syntax, declared)
		files, trees = append(files, &rewrite.File{Name: "agent_" + path.Base(name), Text: text}), append(trees, syntax)
	}
	for i, file := range files {
		file.Text = linkname.ReplaceAll(rename(trees[i], file.Text, declared), []byte("${0}"+namePrefix))
	}
	return files, nil
}

func declare(syntax *ast.File, declared map[string]bool) {
	ast.Inspect(syntax, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.File, *ast.GenDecl:
			return true
		case *ast.FuncDecl:
			if node.Recv == nil {
				declared[node.Name.Name] = true
			}
		case *ast.TypeSpec:
			declared[node.Name.Name] = true
		case *ast.ValueSpec:
			for _, name := range node.Names {
				declared[name.Name] = true
			}
		}
		return false
	})
}

// rename needs no scopes: a field or a local that shares a declared name is renamed too, everywhere.
func rename(syntax *ast.File, text []byte, declared map[string]bool) []byte {
	var edits rewrite.Edits
	replace := func(from, to token.Pos, with string) {
		edits.Replace(int(from-syntax.FileStart), int(to-syntax.FileStart), with)
	}
	replace(syntax.Name.Pos(), syntax.Name.End(), path.Base(agentHost))
	visit := func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ImportSpec:
			if node.Path.Value == `"`+agentHost+`"` {
				replace(node.Pos(), node.End(), "")
			}
		case *ast.SelectorExpr:
			if qualifier, ok := node.X.(*ast.Ident); ok && qualifier.Name == path.Base(agentHost) {
				replace(node.Pos(), node.Sel.Pos(), "")
				return false
			}
		case *ast.Ident:
			if declared[node.Name] {
				replace(node.Pos(), node.Pos(), namePrefix)
			}
		}
		return true
	}
	for _, declaration := range syntax.Decls {
		ast.Inspect(declaration, visit)
	}
	return edits.Apply(text)
}
