// Package toolexec stands between the go command and its tools, and changes what the compiler reads.
//
// The build cache stays sound because it knows both things that decide a change: the agent's digest
// is part of the compiler's version, and a package that gets probes has Marker among its flags. So a
// new choice of packages rebuilds only those packages and their importers.
package toolexec

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Marker, followed by an import path, asks for probes. The real compiler never sees it.
const Marker = "-spanfuzz="

// DependencyMarker asks for taps without probes.
const DependencyMarker = "-spanfuzz-dependency"

// Run runs one tool. The tree holds this module's sources.
func Run(tree fs.FS, tool string, arguments []string) error {
	switch {
	case strings.TrimSuffix(filepath.Base(tool), ".exe") != "compile":
		return passOn(tool, arguments)
	case slices.Contains(arguments, "-V=full"):
		return printVersion(tree, tool)
	default:
		return parseCompile(tool, arguments).run(tree)
	}
}

func passOn(tool string, arguments []string) error {
	process := exec.Command(tool, arguments...)
	process.Stdin, process.Stdout, process.Stderr = os.Stdin, os.Stdout, os.Stderr
	return process.Run()
}

func printVersion(tree fs.FS, tool string) error {
	version, err := exec.Command(tool, "-V=full").Output()
	if err != nil {
		return fmt.Errorf("cannot ask %s for its version: %w", tool, err)
	}
	digest := sha256.New()
	err = fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(tree, path)
		fmt.Fprintf(digest, "%s %d %s", path, len(text), text)
		return err
	})
	if err == nil {
		fmt.Printf("%s spanfuzz=%x\n", strings.TrimSpace(string(version)), digest.Sum(nil)[:12])
	}
	return err
}
