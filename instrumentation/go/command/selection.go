// Chooses the packages that get probes, and the compiler flags that they would have had.

package command

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A listed package is what `go list` says of it.
type listed struct {
	ImportPath, Name, Dir string
	Imports               []string
	Standard, DepOnly     bool
	Module                *module
}

type module struct {
	Path string
	Main bool
}

// choose returns the packages that match include and not exclude. With no include, it takes the
// modules of the packages that the command names, and those of the workspace.
func choose(packages []listed, include, exclude string) ([]listed, error) {
	named := map[string]bool{}
	for _, p := range packages {
		if !p.DepOnly && p.Module != nil {
			named[p.Module.Path] = true
		}
	}
	included, excluded := compilePatterns(include), compilePatterns(exclude)
	var chosen []listed
	for _, p := range packages {
		wanted := !p.DepOnly || p.Module != nil && (p.Module.Main || named[p.Module.Path])
		if len(included) > 0 {
			wanted = matchesAny(included, p.ImportPath)
		}
		if wanted && !p.Standard && !matchesAny(excluded, p.ImportPath) {
			chosen = append(chosen, p)
		}
	}
	if len(chosen) == 0 && len(included)+len(excluded) > 0 {
		return nil, fmt.Errorf("SPANFUZZ_INCLUDE=%q and SPANFUZZ_EXCLUDE=%q leave no package to instrument\n"+
			"  Give import paths outside the standard library, like example.com/shop/...; `go list -deps` shows them",
			include, exclude)
	}
	return chosen, nil
}

// dependencies returns the packages outside the standard library that the chosen ones import, apart from those that
// match exclude.
func dependencies(packages, chosen []listed, exclude string) (imported []listed) {
	isImported := map[string]bool{}
	for _, p := range chosen {
		for _, path := range p.Imports {
			isImported[path] = true
		}
	}
	for _, p := range chosen {
		delete(isImported, p.ImportPath)
	}
	excluded := compilePatterns(exclude)
	for _, p := range packages {
		if isImported[p.ImportPath] && !p.Standard && !matchesAny(excluded, p.ImportPath) {
			imported = append(imported, p)
		}
	}
	return imported
}

// compilePatterns reads a comma-separated list. `...` and `*` match anything, and a pattern covers
// the packages below those that it matches.
func compilePatterns(list string) []*regexp.Regexp {
	var patterns []*regexp.Regexp
	for _, pattern := range strings.Split(list, ",") {
		if pattern = strings.TrimSuffix(strings.TrimSpace(pattern), "/"); pattern != "" {
			pattern = strings.TrimSuffix(strings.ReplaceAll(pattern, "*", "..."), "/...")
			patterns = append(patterns, goPattern(pattern+"/..."))
		}
	}
	return patterns
}

func matchesAny(patterns []*regexp.Regexp, path string) bool {
	return slices.ContainsFunc(patterns, func(pattern *regexp.Regexp) bool { return pattern.MatchString(path) })
}

// goPattern follows `go help packages`.
func goPattern(pattern string) *regexp.Regexp {
	pattern, below := strings.CutSuffix(strings.ToValidUTF8(pattern, "?"), "/...")
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\.\.\.`, ".*")
	if below {
		expression += "(/.*)?"
	}
	return regexp.MustCompile("^" + expression + "$")
}

// userFlags returns the flags of the last -gcflags that covers the package. Go uses only that one,
// so ours must repeat it.
func userFlags(gcflags []string, p listed, folder string) (flags string) {
	for _, value := range gcflags {
		value = strings.TrimSpace(value)
		pattern := ""
		if !strings.HasPrefix(value, "-") {
			pattern, value, _ = strings.Cut(value, "=")
		}
		if covers(strings.TrimSpace(pattern), p, folder) {
			flags = value
		}
	}
	return flags
}

func covers(pattern string, p listed, folder string) bool {
	switch {
	case pattern == "":
		return !p.DepOnly
	case pattern == "all":
		return true
	case pattern == "work":
		return p.Module != nil && p.Module.Main
	case strings.HasPrefix(pattern, "."):
		return goPattern(filepath.ToSlash(filepath.Join(folder, pattern))).MatchString(filepath.ToSlash(p.Dir))
	default:
		return goPattern(pattern).MatchString(p.ImportPath)
	}
}
