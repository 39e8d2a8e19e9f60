// One run of the compiler: which files it is given, and what it gets instead.

package toolexec

import (
	"errors"
	"fmt"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"spanfuzz/graft"
	"spanfuzz/rewrite"
)

type compile struct {
	tool         string
	flags, paths []string
	// probed is the import path under which the package gets probes, if it does.
	probed string
	// isDependency is set for a package that gets only taps.
	isDependency bool
	// standIns are the folders that hold changed files, by the name of the folder that each stands in for.
	standIns map[string]string
}

func parseCompile(tool string, arguments []string) *compile {
	// The files follow the last flag. Their names say nothing: an overlay's need not end in .go.
	first := len(arguments)
	for first > 0 && !strings.HasPrefix(arguments[first-1], "-") {
		first--
	}
	if first > 0 && first < len(arguments) && arguments[first-1] == "-asmhdr" {
		first++
	}
	c := &compile{tool: tool, paths: arguments[first:], standIns: map[string]string{}}
	for _, flag := range arguments[:first] {
		if path, ok := strings.CutPrefix(flag, Marker); ok {
			c.probed = path
		} else if flag == DependencyMarker {
			c.isDependency = true
		} else {
			c.flags = append(c.flags, flag)
		}
	}
	return c
}

func (c *compile) flag(name string) string {
	if i := slices.Index(c.flags, name); i >= 0 && i+1 < len(c.flags) {
		return c.flags[i+1]
	}
	return ""
}

func (c *compile) arguments(paths []string) []string { return append(slices.Clone(c.flags), paths...) }

// workFolder belongs to this package's build. The go command removes it, and keeps its name out of
// the binary.
func (c *compile) workFolder() string { return filepath.Dir(c.flag("-o")) }

func (c *compile) run(tree fs.FS) error {
	name := c.flag("-p")
	files, err := c.read()
	// A dependency whose taps do not compile goes without them.
	if c.isDependency && err == nil && c.instrument(tree, files, c.imports()) == nil {
		return nil
	}
	c.isDependency = false
	if c.probed == "" && !graft.IsHost(name) && !graft.HasWriter(files) {
		return passOn(c.tool, c.arguments(c.paths))
	}
	if err != nil {
		return err
	}
	problem := c.instrument(tree, files, c.imports())
	if problem == nil {
		return nil
	}
	if c.probed != "" && c.instrument(tree, files, nil) == nil {
		fmt.Fprintf(os.Stderr, "spanfuzz: this package is built without comparisons and constants: %v\n", problem)
		return nil
	}
	if graft.IsHost(name) && !graft.IsLibrary(name) {
		return fmt.Errorf("cannot put the agent into %s: %w\n  Build with an unmodified release of Go", name, problem)
	}

	// Either the package is broken, and its author should read the compiler's words on the real
	// source, or we broke it, and it should run as it is.
	paths := slices.Clone(c.paths)
	var notices []*rewrite.File
	if counter := rewrite.Skipped(files); counter != nil {
		notices = append(notices, counter)
		if graft.IsHost(name) {
			notices = append(notices, graft.FailedPatch(name, c.paths[0], files, problem))
		}
	}
	for _, notice := range notices {
		path, err := c.add(notice)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	if err := passOn(c.tool, c.arguments(paths)); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "spanfuzz: this package is built without instrumentation: %v\n", problem)
	return nil
}

func (c *compile) read() ([]*rewrite.File, error) {
	var files []*rewrite.File
	for _, path := range c.paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		name := filepath.Base(c.publicPath(path))
		files = append(files, &rewrite.File{
			Name:        name,
			Scaffolding: isScaffolding(name),
			Text:        text,
			Derived:     strings.HasSuffix(path, ".cgo1.go") || strings.HasSuffix(path, ".cover.go"),
		})
	}
	return files, nil
}

// publicPath is the name that a file has in stack traces. The go command always passes the compiler
// -trimpath rules, which hide its work folder and see through -overlay.
func (c *compile) publicPath(path string) string {
	path, _ = filepath.Abs(path)
	for _, rule := range strings.Split(c.flag("-trimpath"), ";") {
		from, to, _ := strings.Cut(rule, "=>")
		if rest, ok := strings.CutPrefix(path, from); ok && from != "" && (rest == "" || os.IsPathSeparator(rest[0])) {
			return filepath.Join(to, filepath.Join(".", rest))
		}
	}
	return path
}

// instrument compiles the package with its hooks and probes.
func (c *compile) instrument(tree fs.FS, originals []*rewrite.File, imports types.Importer) (err error) {
	var files, added []*rewrite.File
	for _, original := range originals {
		file := *original
		files = append(files, &file)
	}
	if name := c.flag("-p"); graft.IsHost(name) {
		if added, err = graft.Apply(tree, name, files); err != nil {
			return err
		}
	}
	var paths []string
	probes, err := c.rewrite(files, imports)
	if err != nil {
		return err
	}
	if probes != nil {
		// Variables are initialised in the order of their files, and the others may run probes.
		path, err := c.add(probes)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	// This follows the probes, so that it moves no edge's column.
	writers, err := graft.HookWriters(tree, files)
	if err != nil {
		return err
	}
	added = append(added, writers...)
	for i, file := range files {
		path := c.paths[i]
		if file.Changed {
			if path, err = c.substitute(path, file); err != nil {
				return err
			}
		}
		paths = append(paths, path)
	}
	for _, file := range added {
		path, err := c.add(file)
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}

	output, err := exec.Command(c.tool, c.withStandIns(c.arguments(paths))...).CombinedOutput()
	if err != nil {
		return errors.New(strings.TrimSpace(string(output) + err.Error()))
	}
	_, err = os.Stdout.Write(output)
	return err
}

// rewrite returns the file that the rewritten ones need, or nil if there is none.
func (c *compile) rewrite(files []*rewrite.File, imports types.Importer) (*rewrite.File, error) {
	isOld := func(flag string) bool {
		var minor int
		_, err := fmt.Sscanf(flag, "-lang=go1.%d", &minor)
		return err == nil && minor < 18
	}
	options := rewrite.Options{Imports: imports, HasGenerics: !slices.ContainsFunc(c.flags, isOld)}
	switch {
	case c.probed != "":
		return rewrite.Package(c.probed, files, options)
	case c.isDependency:
		return rewrite.Dependency(c.flag("-p"), files, options)
	}
	return nil, nil
}

// isScaffolding tells tests, and what the go command generates, from the service's own code.
func isScaffolding(name string) bool {
	return strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "_") || name == "covervars.go"
}

func (c *compile) add(file *rewrite.File) (string, error) {
	path := filepath.Join(c.workFolder(), "spanfuzz_"+file.Name)
	return path, os.WriteFile(path, file.Text, 0o666)
}

// substitute writes a changed file to a stand-in for the original's folder.
func (c *compile) substitute(original string, file *rewrite.File) (string, error) {
	public := filepath.Dir(c.publicPath(original))
	if c.standIns[public] == "" {
		c.standIns[public] = filepath.Join(c.workFolder(), "spanfuzz"+strconv.Itoa(len(c.standIns)))
	}
	if err := os.MkdirAll(c.standIns[public], 0o777); err != nil {
		return "", err
	}
	path := filepath.Join(c.standIns[public], file.Name)
	return path, os.WriteFile(path, file.Text, 0o666)
}

// withStandIns adds the -trimpath rules that give changed files their originals' paths. A //line
// directive would be simpler, but before Go 1.25 it gives an old module the new loop variables.
func (c *compile) withStandIns(arguments []string) []string {
	if i := slices.Index(arguments, "-trimpath"); i >= 0 {
		for public, folder := range c.standIns {
			arguments[i+1] = folder + "=>" + public + ";" + arguments[i+1]
		}
	}
	return arguments
}
