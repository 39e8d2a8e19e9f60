// Package command runs the user's go command with the flags that instrument it.
package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"spanfuzz/toolexec"
)

// The agent patches private code of the runtime and net/http, so each release must be tested.
const oldestGo, newestGo = 23, 27

// A toolchain is the user's go, run in the folder where it will build.
type toolchain struct{ program, folder string }

// Run runs `program arguments…`. If that fails, the error is an *exec.ExitError.
func Run(program string, arguments []string) error {
	line, err := parseCommandLine(arguments)
	if err != nil {
		return err
	}
	if strings.ContainsRune(program, filepath.Separator) {
		if program, err = filepath.Abs(program); err != nil {
			return err
		}
	}
	folder, err := filepath.Abs(line.folder)
	if err != nil {
		return err
	}
	tools := toolchain{program, folder}
	scratch, err := os.MkdirTemp("", "spanfuzz")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	flags, err := tools.instrumentingFlags(line, scratch)
	if err != nil {
		return err
	}
	arguments = []string{line.verb}
	if line.folder != "" {
		arguments = append(arguments, "-C", line.folder)
	}
	return runInFront(exec.Command(program, append(append(arguments, flags...), line.rest...)...))
}

func (t toolchain) instrumentingFlags(line *commandLine, scratch string) ([]string, error) {
	goflags, gcflags, err := t.inspectEnvironment()
	if err != nil {
		return nil, err
	}
	packages, err := t.list(line)
	if err != nil {
		return nil, err
	}
	chosen, err := choose(packages, os.Getenv("SPANFUZZ_INCLUDE"), os.Getenv("SPANFUZZ_EXCLUDE"))
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}

	quote := `"`
	if strings.Contains(self, quote) {
		quote = "'"
	}
	flags, err := consumerFlags(packages, append(goflags, line.loading...), scratch)
	if err != nil {
		return nil, err
	}
	flags = append(flags, "-toolexec="+quote+self+quote+" tool")
	for _, value := range line.gcflags {
		flags = append(flags, "-gcflags="+value)
	}
	gcflags = append(gcflags, line.gcflags...)
	for _, p := range chosen {
		own := userFlags(gcflags, p, t.folder)
		flags = append(flags, fmt.Sprintf("-gcflags=%s=%s %s%[1]s", p.ImportPath, own, toolexec.Marker))
	}
	for _, p := range dependencies(packages, chosen, os.Getenv("SPANFUZZ_EXCLUDE")) {
		flags = append(flags, fmt.Sprintf("-gcflags=%s=%s %s", p.ImportPath, userFlags(gcflags, p, t.folder), toolexec.DependencyMarker))
	}
	return flags, nil
}

// inspectEnvironment refuses what cannot work, and returns GOFLAGS, and the -gcflags among them.
func (t toolchain) inspectEnvironment() (goflags, gcflags []string, err error) {
	output, err := t.ask("env", "GOVERSION", "GOFLAGS")
	if err != nil {
		return nil, nil, err
	}
	version, rest, _ := strings.Cut(string(output), "\n")
	if err := checkVersion(version); err != nil {
		return nil, nil, err
	}
	goflags = splitQuoted(rest)
	for _, flag := range goflags {
		switch name, value, _ := readFlag([]string{flag}); {
		case name == "toolexec" && value != "":
			return nil, nil, errToolexec
		case name == "gcflags":
			gcflags = append(gcflags, value)
		}
	}
	return goflags, gcflags, nil
}

func checkVersion(version string) error {
	var minor int
	if _, err := fmt.Sscanf(version, "go1.%d", &minor); err != nil || minor < oldestGo || minor > newestGo {
		return fmt.Errorf("the Go agent supports Go 1.%d to 1.%d, and this build uses %s\n"+
			"  Put a supported go on PATH, or set GOTOOLCHAIN=go1.%[2]d.0", oldestGo, newestGo, version)
	}
	return nil
}

// list returns every package of the build, once. Broken ones are left for the build to explain.
func (t toolchain) list(line *commandLine) ([]listed, error) {
	arguments := append([]string{"list", "-e", "-deps", "-json=ImportPath,Name,Dir,Imports,Standard,DepOnly,Module"}, line.loading...)
	if line.verb == "test" {
		arguments = append(arguments, "-test")
	}
	targets := line.packages
	if len(targets) > 0 && strings.Contains(targets[0], "@") && !filepath.IsAbs(targets[0]) {
		return t.listVersioned(line)
	}
	output, err := t.ask(append(arguments, targets...)...)
	if err != nil {
		return nil, err
	}
	var packages []listed
	seen := map[string]bool{}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("cannot read the output of `go list`: %w", err)
		}
		// A variant for a test or a profile, `a [b.test]`, takes its flags from `a`.
		if p.ImportPath, _, _ = strings.Cut(p.ImportPath, " "); p.Dir != "" && !seen[p.ImportPath] {
			seen[p.ImportPath] = true
			packages = append(packages, p)
		}
	}
	return packages, nil
}

// listVersioned lists `path@version`, which `go list` can do only from a module that requires it.
func (t toolchain) listVersioned(line *commandLine) (packages []listed, err error) {
	if t.folder, err = os.MkdirTemp("", "spanfuzz"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(t.folder)
	if err := os.WriteFile(filepath.Join(t.folder, "go.mod"), []byte("module list\n"), 0o666); err != nil {
		return nil, err
	}
	if _, err := t.ask(append([]string{"get"}, line.packages...)...); err != nil {
		return nil, err
	}
	bare := *line
	bare.packages = slices.Clone(line.packages)
	for i, target := range bare.packages {
		bare.packages[i], _, _ = strings.Cut(target, "@")
	}
	return t.list(&bare)
}

func (t toolchain) ask(arguments ...string) ([]byte, error) {
	process := exec.Command(t.program, arguments...)
	process.Dir, process.Stderr = t.folder, os.Stderr
	return process.Output()
}

// runInFront leaves the terminal and the signals to the process, which may be `go run`.
func runInFront(process *exec.Cmd) error {
	process.Stdin, process.Stdout, process.Stderr = os.Stdin, os.Stdout, os.Stderr
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if err := process.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			process.Process.Signal(received)
		}
	}()
	return process.Wait()
}
