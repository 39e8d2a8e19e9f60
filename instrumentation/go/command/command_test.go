package command

import (
	"math/rand"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestTakesCommandLinesApart(t *testing.T) {
	for text, want := range map[string][4]string{ // packages, loading flags, gcflags, folder
		"build":                                  {},
		"-C dir build -o out -tags a,b ./x ./y":  {"./x ./y", "-tags a,b", "", "dir"},
		"build -C=dir --gcflags -N -race -v .":   {".", "-race", "-N", "dir"},
		"run -mod=vendor . -tags mine -toolexec": {".", "-mod=vendor"},
		"run a.go b.go input -gcflags=x":         {"a.go b.go"},
		"test -run X ./a -tags=t -own value":     {"./a", "-tags=t"},
		"test ./a -args -tags x":                 {"./a"},
	} {
		line, err := parseCommandLine(strings.Fields(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		join := func(words []string) string { return strings.Join(words, " ") }
		if got := [4]string{join(line.packages), join(line.loading), join(line.gcflags), line.folder}; got != want {
			t.Errorf("%s: %q", text, got)
		}
	}
}

func TestLosesNoArgument(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	words := []string{"-o", "-tags", "-race", "-v", "--", "-", "", "-args", "a.go", "./...", "-ldflags=-s -w", "-=", "="}
	for round := 0; round < 5000; round++ {
		arguments := []string{verbs[random.Intn(len(verbs))]}
		for n := random.Intn(7); n >= 0; n-- {
			arguments = append(arguments, words[random.Intn(len(words))])
		}
		if line, err := parseCommandLine(arguments); err != nil || !slices.Equal(line.rest, arguments[1:]) {
			t.Fatalf("%q: %+v, %v", arguments, line, err)
		}
	}
}

func TestRefusesWhatCannotWork(t *testing.T) {
	for text, want := range map[string]string{"vet ./...": "`go vet`", "build -toolexec garble": "-toolexec"} {
		if _, err := parseCommandLine(strings.Fields(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
	for version, supported := range map[string]bool{
		"go1.22.12": false, "go1.23.0": true, "go1.26rc1": true, "go1.26.8 X:jsonv2": true, "go1.99": false, "devel": false,
	} {
		if err := checkVersion(version); (err == nil) != supported {
			t.Errorf("%s: %v", version, err)
		}
	}
}

func TestSplitsGoflags(t *testing.T) {
	if got := splitQuoted(` -a  '-gcflags=all=-N -l' "-b"`); !slices.Equal(got, []string{"-a", "-gcflags=all=-N -l", "-b"}) {
		t.Errorf("%q", got)
	}
}

var samplePackages = []listed{
	{ImportPath: "fmt", Standard: true, DepOnly: true},
	{ImportPath: "x.org/lib", DepOnly: true, Module: &module{Path: "x.org/lib"}},
	{ImportPath: "x.org/library", Dir: "/w/library", DepOnly: true, Module: &module{Path: "x.org/library", Main: true}},
	{ImportPath: "x.org/shop/cart", DepOnly: true, Module: &module{Path: "x.org/shop"}},
	{ImportPath: "x.org/shop/cmd", Module: &module{Path: "x.org/shop"}},
}

func TestChoosesPackages(t *testing.T) {
	for settings, want := range map[[2]string][]string{
		{"", ""}:                     {"library", "shop/cart", "shop/cmd"},
		{"", "*/cart, x.org/lib"}:    {"library", "shop/cmd"},
		{"x.org/lib,x.org/shop", ""}: {"lib", "shop/cart", "shop/cmd"},
		{"*", "x.org/shop/..."}:      {"lib", "library"},
		{"x.org/lib/...", ""}:        {"lib"},
		{"fmt", ""}:                  nil,
	} {
		chosen, err := choose(samplePackages, settings[0], settings[1])
		var got []string
		for _, p := range chosen {
			got = append(got, strings.TrimPrefix(p.ImportPath, "x.org/"))
		}
		if !reflect.DeepEqual(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q: %q, %v", settings, got, err)
		}
	}
}

func TestRepeatsTheLastGcflagsThatApply(t *testing.T) {
	gcflags := []string{"all=-l", "-d=checkptr", "./...=-N -l", "x.org/shop/cart=", "std=-S"}
	for i, want := range []string{"-l", "-N -l", "", "-d=checkptr"} {
		if p := samplePackages[i+1]; userFlags(gcflags, p, "/w") != want {
			t.Errorf("%s: %q", p.ImportPath, userFlags(gcflags, p, "/w"))
		}
	}
}
