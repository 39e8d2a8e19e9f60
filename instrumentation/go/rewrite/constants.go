// The constants, enum sets and records of a package, as the frames that will carry them. They are encoded
// here, so a process holds them as one string, and does no work for them.

package rewrite

import (
	"encoding/binary"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	frameConstants = 0x86
	frameEnums     = 0x87
	frameRecords   = 0x89
	frameRoutes    = 0x8b

	maxConstantSize = 64
	maxConstants    = 1024
	maxMembers      = 256
)

var (
	formatVerb = regexp.MustCompile(`%[-+#\d.*]*[vTtdqsw]|%[-+#\d.*]+[fxX]`)
	// The texts given to these functions and packages are for a person to read.
	proseFunction = regexp.MustCompile(`^(panic|(Debug|Info|Warn|Warning|Error|Fatal|Panic|Print|Log|Msg|Wrap)(f|ln|w|Context)?)$`)
	prosePackage  = regexp.MustCompile(`(^|/)(errors|log|slog|zap|zerolog|logrus|klog|flag|pflag)(/v\d+)?$`)
	// A literal in an SQL condition.
	quotedWord = regexp.MustCompile(`(?i)(?:=|like|in \(|',) ?'([^']+)'`)
	oneOf      = regexp.MustCompile(`oneof=([^,"]+)`)
)

// A catalogue gathers one package.
type catalogue struct {
	facts
	frames []byte
	// Of the file being read.
	texts, integers []string
	// Typed constants may be spread over declarations and files.
	typeNames []string
	typed     map[string][]string
	sent      map[string]bool
	recorded  map[*ast.StructType]bool
}

func newCatalogue(f facts) *catalogue {
	return &catalogue{facts: f, typed: map[string][]string{}, sent: map[string]bool{}, recorded: map[*ast.StructType]bool{}}
}

func (c *catalogue) file(name string, syntax *ast.File) {
	c.texts, c.integers = nil, nil
	ast.Inspect(syntax, c.visit)
	c.routes(name, syntax)
	if len(c.texts)+len(c.integers) > 0 {
		c.frame(frameConstants, name, c.texts, c.integers)
	}
}

func (c *catalogue) finish() []byte {
	for _, name := range c.typeNames {
		c.set(name, c.typed[name])
	}
	return c.frames
}

func (c *catalogue) visit(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.ImportSpec:
		return false
	case *ast.Field:
		c.tag(node.Tag)
		ast.Inspect(node.Type, c.visit)
		return false
	case *ast.TypeSpec:
		if structure, ok := node.Type.(*ast.StructType); ok && c.Defs[node.Name] != nil {
			c.record(shape(c.Defs[node.Name].Type(), maxNesting), structure)
		}
	case *ast.StructType:
		c.record("", node)
	case *ast.GenDecl:
		c.group(node)
	case *ast.SwitchStmt:
		c.set("", c.words(caseValues(node)))
	case *ast.CompositeLit:
		c.collection(node)
		return !c.isBytes(node)
	case *ast.CallExpr:
		if owner, name, _ := c.callee(node); proseFunction.MatchString(name) || prosePackage.MatchString(owner) {
			for _, argument := range append([]ast.Expr{node.Fun}, node.Args...) {
				if c.value(argument) == nil {
					ast.Inspect(argument, c.visit)
				}
			}
			return false
		}
	}
	expression, _ := node.(ast.Expr)
	return expression == nil || !c.constant(expression)
}

// constant takes a whole constant expression, so that `24 * 60` gives 1440.
func (c *catalogue) constant(expression ast.Expr) bool {
	value := c.value(expression)
	if value == nil {
		return false
	}
	list, word := &c.integers, wordOf(value)
	if literal, ok := expression.(*ast.BasicLit); ok && literal.Kind == token.CHAR {
		list = &c.texts
		word, _ = strconv.Unquote(literal.Value)
	} else if value.Kind() == constant.String {
		list = &c.texts
		for _, quoted := range quotedWord.FindAllStringSubmatch(word, -1) {
			c.add(list, quoted[1])
		}
	}
	if c.TypeOf(expression).String() != "time.Duration" {
		c.add(list, word)
	}
	return true
}

func (c *catalogue) add(list *[]string, word string) {
	if len(c.texts)+len(c.integers) < maxConstants && isWord(word) && !slices.Contains(*list, word) {
		*list = append(*list, word)
	}
}

func isWord(word string) bool {
	return word != "" && len(word) <= maxConstantSize && !formatVerb.MatchString(word)
}

// wordOf is empty for all but strings, and integers of up to 64 bits.
func wordOf(value constant.Value) string {
	if value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	if whole := constant.ToInt(value); whole.Kind() == constant.Int && constant.BitLen(whole) <= 64 {
		return whole.ExactString()
	}
	return ""
}

func (c *catalogue) words(expressions []ast.Expr) (words []string) {
	for _, expression := range expressions {
		if value := c.value(expression); value != nil {
			words = append(words, wordOf(value))
		}
	}
	return words
}

// tag takes the names that a field has on the wire, and the values that a validator allows.
func (c *catalogue) tag(literal *ast.BasicLit) {
	if literal == nil {
		return
	}
	tag, _ := strconv.Unquote(literal.Value)
	for _, key := range namingTags {
		if name, _, _ := strings.Cut(reflect.StructTag(tag).Get(key), ","); name != "-" {
			c.add(&c.texts, name)
		}
	}
	if match := oneOf.FindStringSubmatch(tag); match != nil {
		c.set("", strings.Fields(match[1]))
	}
}

// group files constants under their type. The plain strings of one declaration are a set too.
func (c *catalogue) group(declaration *ast.GenDecl) {
	if declaration.Tok != token.CONST {
		return
	}
	var plain []string
	for _, specification := range declaration.Specs {
		for _, name := range specification.(*ast.ValueSpec).Names {
			object, ok := c.Defs[name].(*types.Const)
			if !ok || name.Name == "_" {
				continue
			}
			if named, ok := object.Type().(*types.Named); ok && named.Obj().Pkg() == object.Pkg() {
				owner := named.Obj().Name()
				if c.typed[owner] == nil {
					c.typeNames = append(c.typeNames, owner)
				}
				c.typed[owner] = append(c.typed[owner], wordOf(object.Val()))
			} else if object.Val().Kind() == constant.String {
				plain = append(plain, wordOf(object.Val()))
			}
		}
	}
	c.set("", plain)
}

// collection takes the strings of a literal list, or the keys of a literal map.
func (c *catalogue) collection(literal *ast.CompositeLit) {
	isList := c.element(literal) != nil
	var members []ast.Expr
	for _, element := range literal.Elts {
		pair, keyed := element.(*ast.KeyValueExpr)
		if keyed && isList {
			element = pair.Value
		} else if keyed {
			element = pair.Key
		}
		if value := c.value(element); (keyed || isList) && value != nil && value.Kind() == constant.String {
			members = append(members, element)
		}
	}
	c.set("", c.words(members))
}

func (c *catalogue) set(name string, words []string) {
	var members []string
	for _, word := range words {
		if len(members) < maxMembers && isWord(word) && !slices.Contains(members, word) {
			members = append(members, word)
		}
	}
	if identity := name + "\x00" + strings.Join(members, "\x00"); len(members) > 1 && !c.sent[identity] {
		c.sent[identity] = true
		c.frame(frameEnums, name, members)
	}
}

// frame holds a list of one item, so that none can be too long.
func (c *catalogue) frame(kind byte, name string, lists ...[]string) {
	body := appendText([]byte{kind, 1}, name)
	for _, list := range lists {
		body = binary.AppendUvarint(body, uint64(len(list)))
		for _, text := range list {
			body = appendText(body, text)
		}
	}
	c.addFrame(body)
}

func (c *catalogue) addFrame(body []byte) {
	c.frames = append(binary.BigEndian.AppendUint32(c.frames, uint32(len(body))), body...)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}
