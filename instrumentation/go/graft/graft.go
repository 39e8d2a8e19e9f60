// Package graft puts the agent into the packages that host it, as they are compiled: the runtime,
// net/http, the loggers and the libraries of other protocols. It patches their sources and adds files
// to them; nothing on disk changes.
package graft

import (
	"bytes"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"spanfuzz/rewrite"
)

// agentHost takes in package agent. It imports all that the agent needs, and every service has it.
const agentHost = "net/http"

// IsHost tells whether the package takes in part of the agent.
func IsHost(importPath string) bool {
	_, ok := hosts[importPath]
	return ok || unhookedServers[importPath] != ""
}

// IsLibrary tells whether the agent can do without this host.
func IsLibrary(importPath string) bool {
	return hosts[importPath].library || unhookedServers[importPath] != ""
}

// Apply patches the files of a host in place, and returns the files to add. The tree holds this
// module's sources.
func Apply(tree fs.FS, importPath string, files []*rewrite.File) ([]*rewrite.File, error) {
	if server := unhookedServers[importPath]; server != "" {
		return []*rewrite.File{noHook(server, files)}, nil
	}
	host := hosts[importPath]
	for _, p := range host.patches {
		if !p.apply(files) {
			return nil, fmt.Errorf("this version's %s lacks `%s`", p.file, p.find)
		}
	}
	for _, p := range host.older {
		p.apply(files)
	}
	var added []*rewrite.File
	for _, name := range host.files {
		file, err := hostFile(tree, name, files)
		if err != nil {
			return nil, err
		}
		added = append(added, file)
	}
	if importPath != agentHost {
		return added, nil
	}
	agent, err := transplantAgent(tree)
	return append(added, agent...), err
}

// hostFile returns a file of hosts/, as a member of the package of these files.
func hostFile(tree fs.FS, name string, files []*rewrite.File) (*rewrite.File, error) {
	text, err := fs.ReadFile(tree, "graft/hosts/"+name)
	if err != nil {
		return nil, err
	}
	text = bytes.Replace(text, []byte("\npackage library\n"), []byte("\npackage "+rewrite.PackageName(files)+"\n"), 1)
	return &rewrite.File{Name: name, Text: text}, nil
}

func (p patch) apply(files []*rewrite.File) bool {
	find := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(p.find), "…", ".*"))
	for _, file := range files {
		if (file.Name == p.file || p.file == anyFile) && find.Match(file.Text) {
			file.Text, file.Changed = find.ReplaceAll(file.Text, []byte(p.replace)), true
			return true
		}
	}
	return false
}
