package rewrite

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"math/rand"
	"strings"
	"testing"
)

type unsafeOnly struct{}

func (unsafeOnly) Import(string) (*types.Package, error) { return types.Unsafe, nil }

func typeCheck(version string, files ...*File) error {
	positions := token.NewFileSet()
	var trees []*ast.File
	for _, file := range files {
		syntax, err := parser.ParseFile(positions, file.Name, file.Text, 0)
		if err != nil {
			return err
		}
		trees = append(trees, syntax)
	}
	_, err := (&types.Config{Importer: unsafeOnly{}, GoVersion: version}).Check("p", positions, trees, nil)
	return err
}

// rewritten checks that the result compiles and keeps its lines, and returns its number of probes.
func rewritten(t *testing.T, version, source string) int {
	t.Helper()
	source = "package p\n" + source
	file := &File{Name: "a.go", Text: []byte(source)}
	probes, err := Package("p", []*File{file}, Options{Imports: unsafeOnly{}, HasGenerics: true})
	if err != nil {
		t.Fatalf("%v in\n%s", err, source)
	}
	if probes == nil {
		return 0
	}
	if err := typeCheck(version, probes, file); err != nil {
		t.Fatalf("%v in\n%s", err, file.Text)
	}
	if probed, _, _ := bytes.Cut(file.Text, []byte("\n//line ")); bytes.Count(probed, []byte("\n")) != strings.Count(source, "\n") {
		t.Fatalf("lines moved in\n%s", file.Text)
	}
	return bytes.Count(file.Text, []byte("_sf_hit(")) + bytes.Count(file.Text, []byte("_sf_enter("))
}

func TestCountsEdges(t *testing.T) {
	for source, want := range map[string]int{
		"func f() {}":                1,
		"func f(a bool) { if a {} }": 3,
		"func f(a bool) int { if a {return 1} else if !a {return 2} else {return 3} }": 5,
		"func f(a, b, c bool) bool { return a &&\n!(b || c) }":                         7,
		"type B bool; func f(a B, n int) B { return a && n > 0 || false }":             7,
		"func f(n int) { switch n { case 1: fallthrough; case 2: } }":                  4,
		"func f(n int) int { switch { default: return 1 } }":                           2,
		"func f(v interface{}) { switch x := v.(type) { case int: _ = x } }":           3,
		"func f(c chan int) int { select { case <-c: return 1 } }":                     2,
		"func f() int { select {} }":                                                   1,
		"func f() int { L: for { continue L } }":                                       2,
		"func f(s []int) { L: for range s { for len(s) > 0 { break L } } }":            5,
		"func f(a bool) { goto L; L: if a { goto L } }":                                3,
		"func f() { const c = true && false; var _ [len([1]bool{c || c})]int }":        1,
		"func f(true, nil, uint32 int) { if true > nil && uint32 > 0 {} }":             7,
		"var a, b = true && false, func() {}":                                          1,
		"func f() { if func() bool { return true }() || (struct{ b bool }{}).b {} }":   8,
		"//go:nosplit\n\nfunc f(a bool) { if a {} }\nfunc g() {}":                      1,
	} {
		if got := rewritten(t, "go1.12", source); got != want {
			t.Errorf("%d edges, want %d, in %s", got, want, source)
		}
	}
}

// randomBlock nests statements with no spaces to spare, so that insertions meet at one offset.
func randomBlock(random *rand.Rand, depth int) string {
	if depth == 0 {
		return []string{"", "n++", "return", "b=b&&!b", "break", "continue", "break L", "goto L"}[random.Intn(8)]
	}
	forms := []string{
		"if b||n>0{%s}", "if b{%s}else{%s}", "if b{%s}else if(b&&b){%s}", "for n>0{%s}", "for{%s}", "for range 3{%s}",
		"switch{case b&&b:%s}", "switch n{case 1:fallthrough;default:%s}", "switch{};%s", "select{default:%s}",
		"if(n)==1{%s}", "switch(n){case(1),-2:%s;case n+1:}", "b=1<n==(n>=\n2);%s",
		"switch any(n).(type){case int:%s}", "{%s};{%s}", "b=func()bool{for{if b{break}};return b}()||b;%s",
	}
	form := forms[random.Intn(len(forms))]
	blocks := make([]any, strings.Count(form, "%s"))
	for i := range blocks {
		blocks[i] = randomBlock(random, random.Intn(depth))
	}
	return fmt.Sprintf(form, blocks...)
}

func TestRandomProgramsStillCompile(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for round := 0; round < 1000; round++ {
		rewritten(t, "", "func f(n int,b bool){L:for b{if b{continue L};"+randomBlock(random, 6)+"}}")
	}
}

func TestSitesThatAgreeGetOrdinals(t *testing.T) {
	one, other := site{"p/a.go", "T.f", 3, 2}, site{"p/a.go", "g", 3, 2}
	table, names := encodeEdges([]edge{{one, false}, {other, false}, {one, true}})
	if string(names) != "p/a.go\x00T.f\x00p/a.go\x00g\x00" || table[15] != 0 || table[31] != 0 || table[47] != 3 {
		t.Errorf("%q, %x", names, table)
	}
}
