// Where look-ups by key are tapped. A map compares hashes, so no comparison tells of its keys.

package rewrite

import (
	"go/ast"
	"go/types"
)

// The protocol's kinds of requirement that name a part of the request.
const (
	requiresParameter = 4
	requiresHeader    = 5
)

// maxSampledKeys is how many keys of a map a key that it lacks is reported to be compared with.
const maxSampledKeys = 16

// lookup turns `m[k]` into `m[_sf_string_key(_sf, site, m, k)]`. Whoever may read a map may also iterate over it.
func (w *walker) lookup(node *ast.IndexExpr) bool {
	container := w.TypeOf(node.X)
	if container == nil || w.assigned[node] {
		return false
	}
	switch container.String() {
	case "net/url.Values":
		return w.namedPart(requiresParameter, node.X, node.Index)
	case "net/http.Header":
		return false
	}
	mapping, isMap := container.Underlying().(*types.Map)
	if !isMap || !w.hasGenerics || !isName(node.X) || w.value(node.Index) != nil {
		return false
	}
	// The compiler looks up `string(bytes)` without a copy only if it stands in the brackets.
	if call, ok := node.Index.(*ast.CallExpr); ok && w.isView(call) {
		return false
	}
	basic := basicOf(mapping.Key())
	if basic == nil || !types.Identical(mapping.Key(), w.TypeOf(node.Index)) {
		return false
	}
	w.declare("//go:noinline\nfunc _sf_%s_keys[K ~%[1]s, V any](site uint32, m map[K]V, a K) { if _, ok := m[a]; !ok "+
		"{ left := %[2]d; for b := range m { %[3]s; if left--; left == 0 { return } } } }", basic, maxSampledKeys, reporter(basic, "a", "b"))
	w.declare("func _sf_%s_key[K ~%[1]s, V any](local *_sf_local, site uint32, m map[K]V, a K) K "+
		"{ if local.asks { _sf_%[1]s_keys(site, m, a) }; return a }", basic)
	w.insert(node.Index.Pos(), "_sf_%s_key(_sf, %d, %s, ", basic, w.newSites(1), types.ExprString(node.X))
	w.walk(node.Index)
	w.insert(node.Index.End(), ")")
	return true
}

// headerLookup taps `r.Header.Get(name)` in the service's own code. Libraries look up dozens of headers.
func (w *walker) headerLookup(call *ast.CallExpr) bool {
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || w.isDependency || len(call.Args) != 1 || method.Sel.Name != "Get" && method.Sel.Name != "Values" {
		return false
	}
	field, ok := method.X.(*ast.SelectorExpr)
	return ok && isOfType(w.TypeOf(field), "net/http.Header") && isOfType(w.TypeOf(field.X), "*net/http.Request") &&
		w.namedPart(requiresHeader, field, call.Args[0])
}

// namedPart reports the name by which a parameter or a header is looked up.
func (w *walker) namedPart(kind int, container, name ast.Expr) bool {
	w.walk(container)
	w.newSites(1)
	w.insert(name.Pos(), "_sf_named(_sf, %d, ", kind)
	w.walk(name)
	w.insert(name.End(), ")")
	return true
}

func isOfType(t types.Type, name string) bool { return t != nil && t.String() == name }

// isName tells `a` and `a.b.c`, which can be evaluated twice.
func isName(expression ast.Expr) bool {
	if selector, ok := expression.(*ast.SelectorExpr); ok {
		return isName(selector.X)
	}
	_, ok := expression.(*ast.Ident)
	return ok
}
