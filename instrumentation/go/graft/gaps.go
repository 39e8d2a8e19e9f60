// Makes a package tell the agent that it has no hook, so that `spanfuzz doctor` can name it.

package graft

import (
	"fmt"
	"regexp"
	"strings"

	"spanfuzz/rewrite"
)

// The protocol's kinds of gap.
const (
	gapNoHook      = 2
	gapFailedPatch = 3
)

// unhookedServers are the servers that bypass both net/http and fasthttp, by import path.
var unhookedServers = map[string]string{
	"github.com/cloudwego/hertz/pkg/app/server": "Hertz",
	"github.com/cloudwego/kitex/server":         "Kitex",
	"github.com/lesismal/nbio/nbhttp":           "nbio",
	"github.com/panjf2000/gnet/v2":              "gnet",
	"storj.io/drpc/drpcserver":                  "DRPC",
}

const gapSource = `package %s

import _ "unsafe"

//go:linkname spanfuzzAddGap runtime.spanfuzzAddGap
func spanfuzzAddGap(kind uint8, name, advice string)

func init() { spanfuzzAddGap(%d, %q, %q) }
`

// moduleVersion finds the version in a path within the module cache.
var moduleVersion = regexp.MustCompile(`@(v[^/\\]+)`)

func gapFile(files []*rewrite.File, kind int, name, advice string) *rewrite.File {
	return &rewrite.File{Name: "gap.go", Text: []byte(fmt.Sprintf(gapSource, rewrite.PackageName(files), kind, name, advice))}
}

func noHook(server string, files []*rewrite.File) *rewrite.File {
	return gapFile(files, gapNoHook, server, "The agent sees net/http, fasthttp and grpc-go. Serve the routes that you fuzz through one of those.")
}

// FailedPatch returns the file for a library that is built without its hooks. The path is that of one of its files.
func FailedPatch(importPath, path string, files []*rewrite.File, problem error) *rewrite.File {
	name := importPath
	if version := moduleVersion.FindStringSubmatch(path); version != nil {
		name += " " + version[1]
	}
	cause, _, _ := strings.Cut(problem.Error(), "\n")
	return gapFile(files, gapFailedPatch, name, "The patch does not fit: "+cause+". Use a version that docs/versions.md lists, or upgrade spanfuzz.")
}
