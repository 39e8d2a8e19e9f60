// Hooks the WriteHeader method of every http.ResponseWriter, in whichever package it is.
//
// Middleware that compresses, buffers or limits time keeps the status, and gives it to net/http after
// the handler has returned. Only the outermost writer is called while the handler is on the stack.

package graft

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"slices"

	"spanfuzz/rewrite"
)

// HasWriter tells whether the package implements http.ResponseWriter.
func HasWriter(files []*rewrite.File) bool {
	return slices.ContainsFunc(files, func(file *rewrite.File) bool { return len(writerHooks(file)) > 0 })
}

// HookWriters patches the files in place, and returns the files to add.
func HookWriters(tree fs.FS, files []*rewrite.File) ([]*rewrite.File, error) {
	hooked := false
	for _, file := range files {
		if edits := writerHooks(file); len(edits) > 0 {
			file.Text, file.Changed, hooked = edits.Apply(file.Text), true, true
		}
	}
	if !hooked {
		return nil, nil
	}
	file, err := hostFile(tree, "writer.go", files)
	return []*rewrite.File{file}, err
}

// writerHooks finds none in a file that does not parse, whose errors are the compiler's to report.
func writerHooks(file *rewrite.File) (edits rewrite.Edits) {
	if file.Scaffolding || !bytes.Contains(file.Text, []byte(") WriteHeader(")) {
		return nil
	}
	syntax, err := parser.ParseFile(token.NewFileSet(), file.Name, file.Text, parser.SkipObjectResolution)
	if err != nil {
		return nil
	}
	for _, declaration := range syntax.Decls {
		if method, ok := declaration.(*ast.FuncDecl); ok && statusParameter(method) != "" {
			start := int(method.Body.Lbrace-syntax.FileStart) + 1
			edits.Replace(start, start, " spanfuzzWriteHeader("+statusParameter(method)+");")
		}
	}
	return edits
}

// statusParameter is empty unless the function is a method `WriteHeader(int)` that can use its status.
func statusParameter(method *ast.FuncDecl) string {
	if method.Recv == nil || method.Body == nil || method.Name.Name != "WriteHeader" ||
		method.Type.Params.NumFields() != 1 || method.Type.Results.NumFields() != 0 {
		return ""
	}
	status := method.Type.Params.List[0]
	if types.ExprString(status.Type) != "int" || len(status.Names) == 0 || status.Names[0].Name == "_" {
		return ""
	}
	return status.Names[0].Name
}
