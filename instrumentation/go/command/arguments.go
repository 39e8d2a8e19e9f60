// Takes a go command line apart, as far as instrumenting it needs.

package command

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

type commandLine struct {
	verb     string
	folder   string   // -C
	gcflags  []string // the values of -gcflags, which must come before ours
	loading  []string // the flags that decide which packages and files there are
	packages []string
	rest     []string // all but the verb, -C and -gcflags, as typed
}

var (
	verbs        = []string{"build", "install", "run", "test"}
	loadingFlags = []string{"asan", "mod", "modfile", "msan", "overlay", "race", "tags"}
	// valueFlags take the next argument as their value, unless they have an `=`.
	valueFlags = strings.Fields(`C asmflags bench benchtime blockprofile blockprofilerate buildmode compiler
		count covermode coverpkg coverprofile cpu cpuprofile debug-actiongraph debug-runtime-trace debug-trace
		exec fuzz fuzzminimizetime fuzztime gccgoflags gcflags installsuffix ldflags list memprofile
		memprofilerate mod modfile mutexprofile mutexprofilefraction o outputdir overlay p parallel pgo
		pkgdir run shuffle skip tags timeout toolexec trace vet`)

	errToolexec = errors.New("the build has a -toolexec of its own, and go allows only one\n" +
		"  Leave it out of the command and of GOFLAGS")
)

func parseCommandLine(arguments []string) (*commandLine, error) {
	line := &commandLine{}
	listEnded := false
	for len(arguments) > 0 {
		name, value, size := readFlag(arguments)
		taken := arguments[:size]
		switch {
		case name == "C":
			line.folder, taken = value, nil
		case line.verb == "":
			line.verb, taken = arguments[0], nil
		case name == "toolexec" && value != "":
			return nil, errToolexec
		case name == "toolexec":
			taken = nil
		case name == "gcflags":
			line.gcflags, taken = append(line.gcflags, value), nil
		case slices.Contains(loadingFlags, name):
			line.loading = append(line.loading, taken...)
		case line.verb == "test" && (name == "args" || arguments[0] == "--"):
			taken, size = arguments, len(arguments)
		case name != "" || listEnded:
		case line.verb == "run":
			line.packages, taken, size = programOf(arguments), arguments, len(arguments)
		default:
			line.packages = append(line.packages, arguments[0])
		}
		// What follows a test's packages and a further flag is for the test itself.
		listEnded = listEnded || name != "" && len(line.packages) > 0
		line.rest, arguments = append(line.rest, taken...), arguments[size:]
	}
	if !slices.Contains(verbs, line.verb) {
		return nil, fmt.Errorf("cannot instrument `go %s`\n  Give go build, go install, go run or go test", line.verb)
	}
	return line, nil
}

// readFlag reads the first argument and its value, if it has one. The name is empty for a non-flag.
func readFlag(arguments []string) (name, value string, size int) {
	flag, ok := strings.CutPrefix(arguments[0], "-")
	if !ok {
		return "", "", 1
	}
	if flag == "-" {
		return flag, "", 1
	}
	name, value, joined := strings.Cut(strings.TrimPrefix(flag, "-"), "=")
	if !joined && len(arguments) > 1 && slices.Contains(valueFlags, strings.TrimPrefix(name, "test.")) {
		return name, arguments[1], 2
	}
	return name, value, 1
}

// programOf tells what `go run` builds from the arguments that it passes on.
func programOf(arguments []string) []string {
	files := 0
	for files < len(arguments) && strings.HasSuffix(arguments[files], ".go") {
		files++
	}
	return arguments[:max(files, 1)]
}

// splitQuoted splits GOFLAGS as go does: at spaces, with quotes only around whole words.
func splitQuoted(text string) []string {
	var words []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		var word string
		if quote := text[:1]; quote == `"` || quote == "'" {
			word, text, _ = strings.Cut(text[1:], quote)
		} else {
			word = strings.Fields(text)[0]
			text = text[len(word):]
		}
		words = append(words, word)
	}
	return words
}
