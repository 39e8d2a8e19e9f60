// The routes that the code declares. Routers differ in their names but not in their calls: a constant path and a
// handler, with the HTTP method as the function's name, as an argument, or before the path.

package rewrite

import (
	"go/ast"
	"go/constant"
	"go/types"
	"slices"
	"strings"
)

var httpMethods = []string{"GET", "POST", "PUT", "PATCH", "DELETE"}

// A routeFinder reads one function. Its routes form a group, since the router that it fills may be mounted anywhere.
type routeFinder struct {
	*catalogue
	group string
	// prefixes holds the variables that stand for a part of a router, as in `v1 := r.Group("/v1")`.
	prefixes map[types.Object]string
}

func (c *catalogue) routes(file string, syntax *ast.File) {
	for _, declaration := range syntax.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil {
			routeFinder{c, file + ":" + functionName(function), map[types.Object]string{}}.find(function.Body, "")
		}
	}
}

func (r routeFinder) find(body *ast.BlockStmt, prefix string) {
	ast.Inspect(body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt:
			if name, ok := node.Lhs[0].(*ast.Ident); ok && r.prefixOf(node.Rhs[0]) != "" {
				r.prefixes[r.ObjectOf(name)] = r.prefixOf(node.Rhs[0])
			}
		case *ast.CallExpr:
			return r.call(node, prefix)
		}
		return true
	})
}

// call returns whether the call's arguments are still to be searched.
func (r routeFinder) call(call *ast.CallExpr, prefix string) bool {
	selector, ok := call.Fun.(*ast.SelectorExpr)
	if !ok {
		return true
	}
	methods := r.methodsOf(call)
	if inner, ok := selector.X.(*ast.CallExpr); ok && len(methods) > 0 && !r.hasHandler(call) {
		// The methods follow the route, as in `r.HandleFunc(path, h).Methods("GET")`.
		call = inner
	}
	if !r.hasHandler(call) {
		return true
	}
	path := prefix + r.prefixOf(call)
	for _, method := range methods {
		if path != "" {
			r.add(method + " " + path)
		}
	}
	// A function without a method fills a part of the router, as in `r.Route("/v1", func(r Router) {…})`.
	for _, argument := range call.Args {
		if nested, ok := argument.(*ast.FuncLit); ok && len(methods) == 0 {
			r.find(nested.Body, path)
			return false
		}
	}
	return true
}

// add sends a route with no parameters and no type of body. Go handlers look those up as they run.
func (r routeFinder) add(operation string) {
	body := appendText(appendText([]byte{frameRoutes, 1}, r.group), operation)
	r.addFrame(appendText(append(body, 0), ""))
}

// prefixOf joins the paths that lead to a router or a route, through variables and chains of calls.
func (r routeFinder) prefixOf(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.Ident:
		return r.prefixes[r.Uses[expression]]
	case *ast.CallExpr:
		selector, ok := expression.Fun.(*ast.SelectorExpr)
		if !ok {
			return ""
		}
		for _, text := range r.textsOf(expression) {
			method, path, isPath := strings.Cut(text, "/")
			if isPath && (method == "" || slices.Contains(httpMethods, strings.TrimSpace(method))) {
				return strings.TrimSuffix(r.prefixOf(selector.X), "/") + "/" + path
			}
		}
		return r.prefixOf(selector.X)
	}
	return ""
}

func (r routeFinder) methodsOf(call *ast.CallExpr) []string {
	words := []string{strings.ToUpper(calledName(call).Name)}
	for _, text := range r.textsOf(call) {
		words = append(words, strings.FieldsFunc(text, func(c rune) bool { return c == ' ' || c == ',' })...)
	}
	return slices.DeleteFunc(words, func(word string) bool { return !slices.Contains(httpMethods, word) })
}

func (r routeFinder) textsOf(call *ast.CallExpr) (texts []string) {
	for _, argument := range call.Args {
		if value := r.value(argument); value != nil && value.Kind() == constant.String {
			texts = append(texts, constant.StringVal(value))
		}
	}
	return texts
}

// hasHandler tells the registration of a route from a client's request to one.
func (r routeFinder) hasHandler(call *ast.CallExpr) bool {
	return slices.ContainsFunc(call.Args, func(argument ast.Expr) bool {
		t := r.TypeOf(argument)
		if t == nil {
			return false
		}
		_, isFunction := t.Underlying().(*types.Signature)
		return isFunction || types.NewMethodSet(t).Lookup(nil, "ServeHTTP") != nil
	})
}
