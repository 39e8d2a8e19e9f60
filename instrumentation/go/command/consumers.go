// The agent lives in net/http, which a program that only consumes messages may lack. An overlay then
// gives its main package one more file, with that import.

package command

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// consumerLibrary is the one hooked library that opens spans and does not import net/http.
const consumerLibrary = "github.com/eclipse/paho.golang/paho"

// bareConsumers returns the main packages that would be left without an agent.
func bareConsumers(packages []listed) (bare []listed) {
	imports := map[string][]string{}
	for _, p := range packages {
		imports[p.ImportPath] = p.Imports
	}
	for _, p := range packages {
		if p.Name != "main" || p.DepOnly {
			continue
		}
		reached := map[string]bool{}
		for queue := slices.Clone(p.Imports); len(queue) > 0; queue = queue[1:] {
			if !reached[queue[0]] {
				reached[queue[0]], queue = true, append(queue, imports[queue[0]]...)
			}
		}
		if reached[consumerLibrary] && !reached["net/http"] {
			bare = append(bare, p)
		}
	}
	return bare
}

// consumerFlags writes the overlay into a folder that lasts as long as the build.
func consumerFlags(packages []listed, given []string, folder string) ([]string, error) {
	// Go takes one overlay, and none for a list of files or for the module cache.
	taken := slices.ContainsFunc(given, func(flag string) bool { return strings.HasPrefix(strings.TrimLeft(flag, "-"), "overlay") })
	source, overlay := filepath.Join(folder, "import.go"), filepath.Join(folder, "overlay.json")
	replaced := map[string]string{}
	for _, p := range bareConsumers(packages) {
		if taken || p.Module == nil || !p.Module.Main || p.ImportPath == "command-line-arguments" {
			fmt.Fprintf(os.Stderr, "spanfuzz: %s is built without the agent\n  Add `import _ \"net/http\"` to it\n", p.ImportPath)
		} else {
			replaced[filepath.Join(p.Dir, "spanfuzz_import.go")] = source
		}
	}
	if len(replaced) == 0 {
		return nil, nil
	}
	if err := os.WriteFile(source, []byte("package main\n\nimport _ \"net/http\"\n"), 0o666); err != nil {
		return nil, err
	}
	text, err := json.Marshal(map[string]any{"Replace": replaced})
	if err != nil {
		return nil, err
	}
	return []string{"-overlay=" + overlay}, os.WriteFile(overlay, text, 0o666)
}
