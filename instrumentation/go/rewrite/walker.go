// Where the probes go. A function's entry and each outcome of each decision get one. That fixes every
// other edge too: a goto, a continue or a return is taken exactly when the outcome before it is.

package rewrite

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
)

type walker struct {
	facts
	*taps
	plain   plainFunctions
	start   token.Pos
	newEdge func(function string, at token.Pos, implicit bool) int
	edits   Edits
	// counting is the condition of the counting loop that is being entered.
	counting ast.Expr
	// assigned holds the targets of assignments.
	assigned map[ast.Expr]bool
	// isDependency is set for a package that gets taps, and no probes.
	isDependency bool
	scope
}

// A scope is what the walker knows of the function that it is in.
type scope struct {
	function string
	inBody   bool
	closures int
	// The statements that a break could leave, innermost last, and those with a label.
	breakable []ast.Stmt
	labeled   map[string]ast.Stmt
}

func (w *walker) insert(at token.Pos, format string, arguments ...any) {
	w.replace(at, at, fmt.Sprintf(format, arguments...))
}

func (w *walker) replace(from, to token.Pos, text string) {
	w.edits.Replace(int(from-w.start), int(to-w.start), text)
}

// probe makes a new edge, keyed by a position, and returns the call that counts it.
func (w *walker) probe(key token.Pos) string {
	return fmt.Sprintf("_sf_hit(_sf, %d)", w.newEdge(w.function, key, false))
}

// implicitProbe is for an edge that has no block of its own.
func (w *walker) implicitProbe(key token.Pos) string {
	return fmt.Sprintf("_sf_hit(_sf, %d)", w.newEdge(w.function, key, true))
}

// unlessJumped is for a place that a break or a fallthrough reaches too. Those set _sf_jumped
// on their way, so that the probe counts only its own edge.
func unlessJumped(probe string) string {
	return fmt.Sprintf("if _sf_jumped == 0 { %s }; _sf_jumped = 0", probe)
}

func (w *walker) file(syntax *ast.File) {
	delicate := delicateFunctions(syntax)
	w.function = "init"
	for _, declaration := range syntax.Decls {
		if function, ok := declaration.(*ast.FuncDecl); !ok {
			w.walk(declaration)
		} else if function.Body != nil && !delicate[function] {
			w.body(functionName(function), function.Pos(), function.Body, w.plain[w.Defs[function.Name]].shortcut())
		}
	}
}

func (w *walker) body(name string, key token.Pos, body *ast.BlockStmt, shortcut string) {
	outer := w.scope
	w.scope = scope{function: name, inBody: true, labeled: map[string]ast.Stmt{}}
	// Declared first, so that no goto can jump over them.
	w.insert(body.Lbrace+1, "_sf, _sf_jumped := _sf_enter(%d), 0; _, _ = _sf, _sf_jumped;%s", w.newEdge(name, key, false), shortcut)
	w.walk(body)
	w.scope = outer
}

func (w *walker) walk(nodes ...ast.Node) {
	for _, node := range nodes {
		if node != nil {
			ast.Inspect(node, w.visit)
		}
	}
}

// visit returns true to leave a node's children to the ordinary walk.
func (w *walker) visit(node ast.Node) bool {
	if w.isDependency {
		return w.visitDependency(node)
	}
	switch node := node.(type) {
	case *ast.FuncLit:
		w.closures++
		w.body(fmt.Sprintf("%s.func%d", w.function, w.closures), node.Pos(), node.Body, "")
	case *ast.BinaryExpr:
		if !w.inBody || !isLogical(node) {
			return w.tap(node)
		}
		w.operand(node)
	case *ast.LabeledStmt:
		w.labeled[node.Label.Name] = node.Stmt
		return true
	case *ast.BranchStmt:
		w.jump(node)
	case *ast.IfStmt:
		w.branch(node)
	case *ast.ForStmt:
		w.counting = counter(node)
		w.walk(node.Init, node.Cond, node.Post)
		w.loop(node, node.Body)
	case *ast.RangeStmt:
		w.walk(node.Key, node.Value, node.X)
		w.loop(node, node.Body)
	case *ast.SwitchStmt:
		w.walk(node.Init)
		w.cases(node, node.Body, w.switchTag(node))
	case *ast.TypeSwitchStmt:
		w.walk(node.Init, node.Assign)
		w.cases(node, node.Body, nil)
	case *ast.SelectStmt:
		w.communications(node)
	default:
		return w.tap(node)
	}
	return false
}

// tap is the part of visit that the service's own code shares with its dependencies.
func (w *walker) tap(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.GenDecl:
		return node.Tok == token.VAR // Constants must stay constant,
	case *ast.ArrayType:
		return false // and so must lengths.
	case *ast.BinaryExpr:
		return !w.inBody || !w.comparison(node)
	case *ast.CallExpr:
		return w.value(node) == nil && (!w.inBody || !w.test(node))
	case *ast.IndexExpr:
		return !w.inBody || !w.lookup(node)
	case *ast.AssignStmt:
		for _, target := range node.Lhs {
			w.assigned[target] = true
		}
	case *ast.IncDecStmt:
		w.assigned[node.X] = true
	}
	return true
}

func isLogical(expression *ast.BinaryExpr) bool {
	return expression.Op == token.LAND || expression.Op == token.LOR
}

// operand gives each operand of && and || an edge for true and one for false. The probes stand in
// comparisons, which are untyped, so an operand of a named boolean type keeps its type.
func (w *walker) operand(expression ast.Expr) {
	switch expression := expression.(type) {
	case *ast.ParenExpr:
		w.operand(expression.X)
		return
	case *ast.UnaryExpr:
		if expression.Op == token.NOT {
			w.operand(expression.X)
			return
		}
	case *ast.BinaryExpr:
		if isLogical(expression) {
			w.operand(expression.X)
			w.operand(expression.Y)
			return
		}
	}
	w.insert(expression.Pos(), "(")
	w.walk(expression)
	w.insert(expression.End(), " && %s == 0 || %s != 0)", w.implicitProbe(expression.Pos()), w.implicitProbe(expression.Pos()))
}

func (w *walker) branch(statement *ast.IfStmt) {
	w.walk(statement.Init, statement.Cond)
	w.block(statement.Body)
	switch otherwise := statement.Else.(type) {
	case nil:
		w.insert(statement.End(), " else { %s }", w.implicitProbe(statement.Pos()))
	case *ast.BlockStmt:
		w.block(otherwise)
	default:
		w.insert(otherwise.Pos(), "{ %s; ", w.probe(statement.Pos()))
		w.walk(otherwise)
		w.insert(otherwise.End(), " }")
	}
}

func (w *walker) block(block *ast.BlockStmt) {
	w.insert(block.Lbrace+1, "%s;", w.probe(block.Lbrace))
	w.walk(block)
}

func (w *walker) loop(statement ast.Stmt, body *ast.BlockStmt) {
	defer w.enter(statement)()
	w.block(body)
	if hasExit(statement) {
		w.insert(statement.End(), "; %s", unlessJumped(w.implicitProbe(statement.Pos())))
	}
}

// hasExit tells a loop that can run out. Nothing may follow any other, as it may end a function.
func hasExit(statement ast.Stmt) bool {
	loop, isFor := statement.(*ast.ForStmt)
	_, isRange := statement.(*ast.RangeStmt)
	return isRange || isFor && loop.Cond != nil
}

func (w *walker) enter(breakable ast.Stmt) (leave func()) {
	w.breakable = append(w.breakable, breakable)
	return func() { w.breakable = w.breakable[:len(w.breakable)-1] }
}

func (w *walker) jump(statement *ast.BranchStmt) {
	var target ast.Stmt
	if statement.Label != nil {
		target = w.labeled[statement.Label.Name]
	} else if len(w.breakable) > 0 {
		target = w.breakable[len(w.breakable)-1]
	}
	if statement.Tok == token.FALLTHROUGH || statement.Tok == token.BREAK && hasExit(target) {
		w.insert(statement.Pos(), "_sf_jumped = 1; ")
	}
}

func (w *walker) cases(statement ast.Stmt, body *ast.BlockStmt, tapped *types.Basic) {
	defer w.enter(statement)()
	hasDefault := false
	for _, clause := range body.List {
		clause := clause.(*ast.CaseClause)
		hasDefault = hasDefault || clause.List == nil
		w.walkCase(clause, tapped)
		w.insert(clause.Colon+1, "%s;", unlessJumped(w.probe(clause.Pos())))
		w.walk(&ast.BlockStmt{List: clause.Body})
	}
	if !hasDefault {
		w.insert(body.Lbrace+1, "default: %s;", w.implicitProbe(statement.Pos()))
	}
}

// communications adds no default: a select without one waits.
func (w *walker) communications(statement *ast.SelectStmt) {
	defer w.enter(statement)()
	for _, clause := range statement.Body.List {
		clause := clause.(*ast.CommClause)
		w.walk(clause.Comm)
		w.insert(clause.Colon+1, "%s;", w.probe(clause.Pos()))
		w.walk(&ast.BlockStmt{List: clause.Body})
	}
}
