// Copies without probes of the functions that only compute. Probes keep the compiler from inlining, and from turning
// branches into arithmetic, so a goroutine that records nothing runs the copy instead.
//
// Such a function calls only others like it, and so can neither take on a span nor look at its own stack.

package rewrite

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

const plainPrefix = "_sf_plain_"

// computingPackages are the standard ones that use no channel, and log nothing.
var computingPackages = []string{
	"bytes", "cmp", "encoding/binary", "errors", "math", "math/bits", "slices", "strconv", "strings", "unicode", "unicode/utf8",
}

// A plainFunction is one that has a copy.
type plainFunction struct {
	declaration *ast.FuncDecl
	// calls are the names by which it calls functions of its own package.
	calls   []*ast.Ident
	hasLoop bool
}

type plainFunctions map[types.Object]*plainFunction

func findPlainFunctions(known facts, files []*File, trees []*ast.File) plainFunctions {
	found := plainFunctions{}
	for i, file := range files {
		// A copy's line directive could not name the right file.
		if file.Scaffolding || bytes.Contains(file.Text, []byte("//line ")) || bytes.Contains(file.Text, []byte("/*line ")) {
			continue
		}
		delicate := delicateFunctions(trees[i])
		for _, declaration := range trees[i].Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Body != nil && !delicate[function] {
				if plain := known.asPlain(function); plain != nil {
					found[known.Defs[function.Name]] = plain
				}
			}
		}
	}
	lacksCopy := func(call *ast.Ident) bool { return found[known.Uses[call]] == nil }
	for count := -1; count != len(found); {
		count = len(found)
		for object, plain := range found {
			if slices.ContainsFunc(plain.calls, lacksCopy) {
				delete(found, object)
			}
		}
	}
	return found
}

// asPlain returns nil if the function itself does more than compute.
func (f facts) asPlain(function *ast.FuncDecl) *plainFunction {
	object, _ := f.Defs[function.Name].(*types.Func)
	if object == nil || slices.Contains([]string{"_", "init", "main"}, object.Name()) {
		return nil
	}
	if signature := object.Type().(*types.Signature); signature.TypeParams() != nil || signature.RecvTypeParams() != nil {
		return nil
	}
	plain, computes := &plainFunction{declaration: function}, true
	var loopVariables []types.Object
	// Before Go 1.25, a line directive gives an old module the new loop variables, which matters if their address is taken.
	mayTakeAddress := func(operand ast.Expr) {
		ast.Inspect(operand, func(node ast.Node) bool {
			if name, ok := node.(*ast.Ident); ok && slices.Contains(loopVariables, f.Uses[name]) && !isString(f.TypeOf(name)) {
				computes = false
			}
			return true
		})
	}
	declareLoopVariables := func(names ...ast.Expr) {
		for _, name := range names {
			if name, ok := name.(*ast.Ident); ok && f.Defs[name] != nil {
				loopVariables = append(loopVariables, f.Defs[name])
			}
		}
	}
	ast.Inspect(function.Body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncLit, *ast.GoStmt, *ast.DeferStmt, *ast.SelectStmt, *ast.SendStmt:
			computes = false
		case *ast.UnaryExpr:
			computes = computes && node.Op != token.ARROW
			if node.Op == token.AND {
				mayTakeAddress(node.X)
			}
		case *ast.SliceExpr:
			mayTakeAddress(node.X)
		case *ast.SelectorExpr:
			if _, isFunction := f.Uses[node.Sel].(*types.Func); isFunction {
				mayTakeAddress(node.X)
			}
		case *ast.ForStmt:
			plain.hasLoop = true
			if start, ok := node.Init.(*ast.AssignStmt); ok {
				declareLoopVariables(start.Lhs...)
			}
		case *ast.RangeStmt:
			plain.hasLoop, computes = true, computes && isCollection(f.TypeOf(node.X))
			declareLoopVariables(node.Key, node.Value)
		case *ast.CallExpr:
			switch owner, name, _ := f.callee(node); {
			case owner == object.Pkg().Path():
				plain.calls = append(plain.calls, calledName(node))
			case f.Types[node.Fun].IsType() || owner == "" && name != "" && name != "recover":
			default:
				computes = computes && slices.Contains(computingPackages, owner)
			}
		}
		return computes
	})
	if !computes {
		return nil
	}
	return plain
}

func isString(t types.Type) bool {
	basic := basicOf(t)
	return basic != nil && basic.Kind() == types.String
}

// isCollection is false for a channel, an iterator, and a type that is not known.
func isCollection(t types.Type) bool {
	if t == nil {
		return false
	}
	switch t.Underlying().(type) {
	case *types.Slice, *types.Array, *types.Map, *types.Basic:
		return true
	}
	return false
}

// shortcut returns the statement by which the original hands over to its copy. It is empty where that would gain
// nothing, and where a parameter has no name to pass it on by.
func (plain *plainFunction) shortcut() string {
	if plain == nil || !plain.hasLoop && len(plain.calls) == 0 {
		return ""
	}
	function := plain.declaration
	var names []string
	fields := function.Type.Params.List
	if function.Recv != nil {
		fields = append(slices.Clone(function.Recv.List), fields...)
	}
	for _, field := range fields {
		if len(field.Names) == 0 {
			return ""
		}
		for _, name := range field.Names {
			if name.Name == "_" {
				return ""
			}
			names = append(names, name.Name)
		}
		if _, variadic := field.Type.(*ast.Ellipsis); variadic {
			names[len(names)-1] += "..."
		}
	}
	callee := plainPrefix + function.Name.Name
	if function.Recv != nil {
		callee, names = names[0]+"."+callee, names[1:]
	}
	format := "if _sf_idle(_sf) { return %s(%s) };"
	if function.Type.Results.NumFields() == 0 {
		format = "if _sf_idle(_sf) { %s(%s); return };"
	}
	return fmt.Sprintf(format, callee, strings.Join(names, ", "))
}

// copies returns the text to append to a file. Each copy has the line numbers of its original.
func (found plainFunctions) copies(known facts, positions *token.FileSet, syntax *ast.File, original []byte) (text []byte) {
	for _, declaration := range syntax.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok || found[known.Defs[function.Name]] == nil {
			continue
		}
		var edits Edits
		for _, name := range append([]*ast.Ident{function.Name}, found[known.Defs[function.Name]].calls...) {
			edits.Replace(int(name.Pos()-function.Pos()), int(name.Pos()-function.Pos()), plainPrefix)
		}
		text = fmt.Appendf(text, "\n//line :%d:1\n", positions.Position(function.Pos()).Line)
		text = append(text, edits.Apply(original[function.Pos()-syntax.FileStart:function.End()-syntax.FileStart])...)
	}
	return text
}
