// Package tests builds the modules in testdata with the agent, runs them and subscribes to them.
package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

var scratch, frontEnd string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "spanfuzz test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	frontEnd = filepath.Join(scratch, "spanfuzz")
	if output, err := exec.Command("go", "build", "-o", frontEnd, "..").CombinedOutput(); err != nil {
		panic(string(output))
	}
	m.Run()
}

// tryGo runs an instrumented go command in a folder of testdata.
func tryGo(folder string, environment []string, arguments ...string) (string, error) {
	command := exec.Command(frontEnd, append([]string{"go", "go", "-C", filepath.Join("testdata", folder)}, arguments...)...)
	command.Env = append(append(os.Environ(), "GOFLAGS=-buildvcs=false"), environment...)
	output, err := command.CombinedOutput()
	if err == nil && strings.Contains(string(output), "is built without") {
		err = fmt.Errorf("a package was skipped")
	}
	return string(output), err
}

func runGo(t *testing.T, folder string, environment []string, arguments ...string) string {
	t.Helper()
	output, err := tryGo(folder, environment, arguments...)
	if err != nil {
		t.Fatalf("go %q: %v\n%s", arguments, err, output)
	}
	return output
}

// builtOnce returns a function that gives the path of a fixture's binary.
func builtOnce(folder string, flags ...string) func(*testing.T) string {
	build := sync.OnceValues(func() (string, error) {
		return tryGo(folder, nil, append([]string{"build", "-o", filepath.Join(scratch, folder)}, flags...)...)
	})
	return func(t *testing.T) string {
		t.Helper()
		if output, err := build(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return filepath.Join(scratch, folder)
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestWorkspaceWithGenericsEmbedCgoTagsAndOverlay(t *testing.T) {
	binary := filepath.Join(scratch, "app")
	runGo(t, "workspace/app", []string{"GOFLAGS=-buildvcs=false -tags=flavored"},
		"build", "-o", binary, "-ldflags", "-X main.version=7", "-overlay=overlay.json")
	s := start(t, binary)
	r := s.trace("/")
	wantAll(t, r.body, "max=3 c=42 embedded flavored overlaid version=7 shared=2 initialised=true", "workspace/app/main.go:30")
	wantAll(t, r.edgeList(),
		"example.com/app/main.go main.func1", "example.com/app/flavored.go flavor", "example.com/app/replaced.go origin",
		"example.com/app/cgo/cgo.go Double 8:", "example.com/lib/lib.go Stack.Max", "example.com/lib/lib.go SharedLoopVariable")
}

func TestSelectionRebuildsOnlyWhatItChanges(t *testing.T) {
	binary := filepath.Join(scratch, "selected")
	build := func(environment ...string) (compiled, edges string) {
		compiled = runGo(t, "workspace/app", environment, "build", "-v", "-o", binary)
		return compiled, start(t, binary).trace("/").edgeList()
	}
	_, whole := build()
	if compiled, edges := build(); compiled != "" || edges != whole {
		t.Errorf("the same build compiled %q, and has edges\n%s", compiled, edges)
	}
	compiled, edges := build("SPANFUZZ_EXCLUDE=example.com/lib")
	if strings.Contains(edges, "lib.go") || !strings.Contains(edges, "main.go") || strings.Contains(compiled, "runtime") {
		t.Errorf("an exclusion compiled %q, and has edges\n%s", compiled, edges)
	}
	if _, edges = build("SPANFUZZ_INCLUDE=*/lib"); !strings.Contains(edges, "lib.go") || strings.Contains(edges, "main.go") {
		t.Errorf("an inclusion has edges\n%s", edges)
	}
}

func TestVendoredProgramWithoutHTTP(t *testing.T) {
	everything := []string{"SPANFUZZ_INCLUDE=*", "GOBIN=" + scratch}
	wantAll(t, runGo(t, "vendored", everything, "run", ".", "-toolexec"), "hello -toolexec")
	wantAll(t, runGo(t, "vendored", everything, "test", "-count=1", ".", "-v", "-cover"), "--- PASS: TestGreeting")
	wantAll(t, runGo(t, "vendored", everything, "install", "-gcflags=-m"), "can inline _sf_enter", "can inline _sf_hit")
	binary, _ := os.ReadFile(filepath.Join(scratch, "vendored"))
	if !strings.Contains(string(binary), "example.com/dep/dep.go\x00Greet") {
		t.Error("the vendored package has no edges")
	}
}

func TestCrossCompilesWithTrimpath(t *testing.T) {
	path, architecture := filepath.Join(scratch, "foreign"), "arm64"
	if runtime.GOARCH == architecture {
		architecture = "amd64"
	}
	runGo(t, "vendored", []string{"GOOS=darwin", "GOARCH=" + architecture}, "build", "-trimpath", "-o", path)
	binary, _ := os.ReadFile(path)
	here, _ := os.Getwd()
	if text := string(binary); !strings.Contains(text, "example.com/vendored/main.go\x00main") || strings.Contains(text, here) {
		t.Error("the binary lacks its keys, or names the folder that it was built in")
	}
}

func TestCompileErrorsPointAtTheRealSource(t *testing.T) {
	output, err := tryGo("vendored", nil, "build", "-tags=broken", "-o", os.DevNull)
	if err == nil || !strings.Contains(output, "broken.go:5:28: undefined: missing") || strings.Contains(output, "_sf") {
		t.Errorf("%v:\n%s", err, output)
	}
}

func TestAPackageThatProbesWouldBreakRunsWithoutThem(t *testing.T) {
	output, _ := tryGo("vendored", nil, "run", "-tags=clashing", ".", "world")
	wantAll(t, output, "built without instrumentation", "hello world")
}
