// Command spanfuzz builds a Go service with its agent. It plays two parts:
//
//	spanfuzz go GO ARGUMENT…      runs the user's go command, with itself as -toolexec
//	spanfuzz tool TOOL ARGUMENT…  is what that command calls for each compile and link
package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"spanfuzz/command"
	"spanfuzz/toolexec"
)

// sources holds the agent, and all else that decides what the compiler is given.
//
//go:embed agent/*.go graft/*.go graft/hosts rewrite/*.go rewrite/*.txt toolexec/*.go
var sources embed.FS

func main() {
	err := errors.New("usage: spanfuzz build -- go build …")
	switch arguments := os.Args[1:]; {
	case len(arguments) < 2:
	case arguments[0] == "go":
		err = command.Run(arguments[1], arguments[2:])
	case arguments[0] == "tool":
		err = toolexec.Run(sources, arguments[1], arguments[2:])
	}
	if exit, ok := err.(*exec.ExitError); ok {
		os.Exit(max(exit.ExitCode(), 1))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
}
