// What the type checker knows of a package. Comparisons need it, and constants are better for it.

package rewrite

import (
	"go/ast"
	"go/build"
	"go/constant"
	"go/token"
	"go/types"
)

// Facts may have gaps, which only leave code as it is. Errors are for the compiler to explain.
type facts struct{ *types.Info }

func check(importPath string, positions *token.FileSet, trees []*ast.File, imports types.Importer) (f facts) {
	f.Info = &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{},
		Defs:  map[*ast.Ident]types.Object{},
		Uses:  map[*ast.Ident]types.Object{},
	}
	if imports != nil {
		defer func() { recover() }() // The importer panics at export data that it cannot read.
		config := types.Config{Importer: imports, Error: func(error) {}, Sizes: types.SizesFor("gc", build.Default.GOARCH)}
		config.Check(importPath, positions, trees, f.Info)
	}
	return f
}

// value is nil unless the expression is constant.
func (f facts) value(expression ast.Expr) constant.Value {
	if value := f.Types[expression].Value; value != nil && value.Kind() != constant.Unknown {
		return value
	}
	return nil
}

// basic returns the integer, float or string type that underlies all these expressions, or nil.
func (f facts) basic(expressions ...ast.Expr) (shared *types.Basic) {
	for _, expression := range expressions {
		basic := basicOf(f.TypeOf(expression))
		if basic == nil || shared != nil && basic != shared {
			return nil
		}
		shared = basic
	}
	return shared
}

func basicOf(t types.Type) *types.Basic {
	if t == nil {
		return nil
	}
	if basic, ok := t.Underlying().(*types.Basic); ok && basic.Info()&types.IsOrdered != 0 && basic.Info()&types.IsUntyped == 0 {
		return types.Typ[basic.Kind()]
	}
	return nil
}

// element is the type of a slice's or an array's elements, or nil.
func (f facts) element(expression ast.Expr) types.Type {
	if t := f.TypeOf(expression); t != nil {
		switch t := t.Underlying().(type) {
		case *types.Slice:
			return t.Elem()
		case *types.Array:
			return t.Elem()
		}
	}
	return nil
}

func (f facts) isBytes(expression ast.Expr) bool {
	element := f.element(expression)
	return element != nil && types.Identical(element, types.Typ[types.Byte])
}

// callee names the function or method of a call. A builtin has no package.
func (f facts) callee(call *ast.CallExpr) (owner, name string, isMethod bool) {
	switch object := f.Uses[calledName(call)].(type) {
	case *types.Builtin:
		return "", object.Name(), false
	case *types.Func:
		if signature, ok := object.Type().(*types.Signature); ok && object.Pkg() != nil {
			return object.Pkg().Path(), object.Name(), signature.Recv() != nil
		}
	}
	return "", "", false
}

// calledName is nil unless the call is like `f()` or `x.f()`.
func calledName(call *ast.CallExpr) *ast.Ident {
	if selector, ok := call.Fun.(*ast.SelectorExpr); ok {
		return selector.Sel
	}
	identifier, _ := call.Fun.(*ast.Ident)
	return identifier
}
