// Where operands are tapped. A comparison becomes a call of a tap, which is small enough to be inlined,
// so each operand is still evaluated once, and work that nobody asks about pays a test and a branch.

package rewrite

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// The protocol's kinds of comparison that test a text.
const (
	kindEqual = iota + 2
	kindPrefix
	kindSuffix
	kindContains
	kindBlind
)

// textTests are functions of both strings and bytes.
var textTests = map[string]int{
	"Equal": kindEqual, "Compare": kindEqual, "EqualFold": kindBlind,
	"HasPrefix": kindPrefix, "CutPrefix": kindPrefix, "TrimPrefix": kindPrefix,
	"HasSuffix": kindSuffix, "CutSuffix": kindSuffix, "TrimSuffix": kindSuffix,
	"Contains": kindContains, "Index": kindContains, "LastIndex": kindContains, "Cut": kindContains, "Count": kindContains,
}

var operatorNames = map[token.Token]string{
	token.EQL: "eq", token.NEQ: "ne", token.LSS: "lt", token.LEQ: "le", token.GTR: "gt", token.GEQ: "ge",
}

// taps are the declarations that one package's comparisons need, beyond those of support.go.txt.
type taps struct {
	sites        int
	declarations []string
	// hasGenerics is false for a module that is written for Go before 1.18.
	hasGenerics bool
}

// newSites returns the first of so many.
func (t *taps) newSites(count int) int {
	t.sites += count
	return t.sites - count
}

func (t *taps) declare(format string, arguments ...any) {
	if text := fmt.Sprintf(format, arguments...); !slices.Contains(t.declarations, text) {
		t.declarations = append(t.declarations, text)
	}
}

// support returns all that the taps need. The mark is added to each site.
func (t *taps) support(mark uint32) string {
	return fmt.Sprintf(compareSupport, t.sites, mark) + strings.Join(t.declarations, "\n\n")
}

// reporter is the call that hands two operands to the agent.
func reporter(basic *types.Basic, left, right string) string {
	format := "_sf_signed(site, int64(%s), int64(%s))"
	switch info := basic.Info(); {
	case info&types.IsString != 0:
		format = "_sf_texts(site, 2, string(%s), string(%s))"
	case info&types.IsUnsigned != 0:
		format = "_sf_unsigned(site, uint64(%s), uint64(%s))"
	case info&types.IsFloat != 0:
		format = "_sf_" + basic.Name() + "s(site, " + basic.Name() + "(%s), " + basic.Name() + "(%s))"
	}
	return fmt.Sprintf(format, left, right)
}

// comparison turns `a < b` into `_sf_int_lt(_sf, site, _sf_int(a), _sf_int(b))`. Like each function here
// that returns a bool, it tells whether it took the node, and then it has walked the children too.
func (w *walker) comparison(node *ast.BinaryExpr) bool {
	operator, basic := operatorNames[node.Op], w.basic(node.X, node.Y)
	// A tap's bool would not do where a named type is wanted.
	_, plain := w.TypeOf(node).(*types.Basic)
	if operator == "" || basic == nil || !plain || node == w.counting || w.value(node) != nil {
		return false
	}
	name, report := "_sf_"+basic.Name()+"_"+operator, reporter(basic, "a", "b")
	if w.value(node.X) != nil {
		name, report = name+"_swapped", reporter(basic, "b", "a")
	}
	w.declare("func %s(local *_sf_local, site uint32, a, b %s) bool { if local.asks { %s }; return a %s b }", name, basic, report, node.Op)
	w.insert(node.Pos(), " %s(_sf, %d,", name, w.newSites(1))
	w.converted(node.X, basic)
	w.replace(node.OpPos, node.OpPos+token.Pos(len(node.Op.String())), ",")
	w.converted(node.Y, basic)
	w.insert(node.End(), ")")
	return true
}

// converted strips an operand of its named type, which the file may have no way to spell.
func (w *walker) converted(operand ast.Expr, basic *types.Basic) {
	if call, ok := operand.(*ast.CallExpr); ok && w.isView(call) {
		w.replace(call.Fun.Pos(), call.Fun.End(), " _sf_view")
		w.walk(call.Args[0])
		return
	}
	w.declare("type _sf_%s = %[1]s", basic)
	w.insert(operand.Pos(), " _sf_%s(", basic)
	w.walk(operand)
	w.insert(operand.End(), ")")
}

// isView finds `string(bytes)`, which the compiler compares without a copy, and so must we.
func (w *walker) isView(call *ast.CallExpr) bool {
	name, ok := call.Fun.(*ast.Ident)
	return ok && w.Uses[name] == types.Universe.Lookup("string") && len(call.Args) == 1 && w.isBytes(call.Args[0])
}

// counter finds the condition of a loop like `for i := 0; i < n; i++`, which says nothing of an input.
func counter(loop *ast.ForStmt) ast.Expr {
	if _, counts := loop.Post.(*ast.IncDecStmt); counts {
		return loop.Cond
	}
	return nil
}

// switchTag taps the tag, with the constants that it will meet. It returns the type that the cases
// must then be converted to, or nil.
func (w *walker) switchTag(statement *ast.SwitchStmt) *types.Basic {
	values := caseValues(statement)
	var constants []string
	for _, value := range values {
		if value := w.value(value); value != nil {
			constants = append(constants, value.ExactString())
		}
	}
	basic := w.basic(append(values, statement.Tag)...)
	if basic == nil || basic.Info()&types.IsFloat != 0 || len(constants) == 0 || w.value(statement.Tag) != nil {
		w.walk(statement.Tag)
		return nil
	}
	site := w.newSites(len(constants))
	w.declare("func _sf_%s_each(site uint32, a %[1]s, cases []%[1]s) { for _, b := range cases { %s; site++ } }",
		basic, reporter(basic, "a", "b"))
	w.declarations = append(w.declarations,
		fmt.Sprintf("//go:noinline\nfunc _sf_cases%d(a %s) { _sf_%[2]s_each(%[1]d, a, []%[2]s{%[3]s}) }",
			site, basic, strings.Join(constants, ", ")),
		fmt.Sprintf("func _sf_switch%d(local *_sf_local, a %s) %[2]s { if local.asks { _sf_cases%[1]d(a) }; return a }", site, basic))
	w.insert(statement.Tag.Pos(), " _sf_switch%d(_sf, ", site)
	w.converted(statement.Tag, basic)
	w.insert(statement.Tag.End(), ")")
	return basic
}

// walkCase converts the values to the type of a tapped tag, if there is one.
func (w *walker) walkCase(clause *ast.CaseClause, tapped *types.Basic) {
	for _, value := range clause.List {
		if tapped != nil {
			w.converted(value, tapped)
		} else {
			w.walk(value)
		}
	}
}

func caseValues(statement *ast.SwitchStmt) (values []ast.Expr) {
	for _, clause := range statement.Body.List {
		values = append(values, clause.(*ast.CaseClause).List...)
	}
	return values
}

// test turns `strings.HasPrefix(a, b)` into `strings.HasPrefix(_sf_strings_test(_sf, site, kind, a, b))`.
func (w *walker) test(call *ast.CallExpr) bool {
	owner, name, isMethod := w.callee(call)
	if isMethod || len(call.Args) != 2 {
		return w.headerLookup(call)
	}
	switch kind := textTests[name]; {
	case owner == "crypto/hmac" && name == "Equal" || owner == "crypto/subtle" && name == "ConstantTimeCompare":
		w.insert(call.Lparen+1, "_sf_bytes_test(_sf, %d, %d, ", w.newSites(1), kindEqual)
	case kind != 0 && (owner == "strings" || owner == "bytes"):
		w.insert(call.Lparen+1, "_sf_%s_test(_sf, %d, %d, ", owner, w.newSites(1), kind)
	case (owner == "slices" || owner == "golang.org/x/exp/slices") && (name == "Contains" || name == "Index"):
		basic := basicOf(w.element(call.Args[0]))
		if basic == nil {
			return false
		}
		w.declare("func _sf_%s_among[S ~[]E, E ~%[1]s](local *_sf_local, site uint32, list S, a E) (S, E) "+
			"{ if local.asks { for _, b := range list { %s } }; return list, a }", basic, reporter(basic, "a", "b"))
		w.insert(call.Lparen+1, "_sf_%s_among(_sf, %d, ", basic, w.newSites(1))
	default:
		return false
	}
	w.walk(call.Args[0], call.Args[1])
	w.insert(call.Rparen, ")")
	return true
}
