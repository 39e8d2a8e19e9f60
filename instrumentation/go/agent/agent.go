// Package agent attributes a service's work to tagged requests, and reports it to fuzzers as
// instrumentation/protocol describes.
//
// No program imports it: package graft compiles these files into net/http, which leaves the service's
// go.mod alone. So they may import only what net/http imports, in every supported Go.
package agent

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// running is nil while the agent is inert. It is set once, before main runs.
var running *hub

// Install gives the runtime its callbacks, as net/http is initialised.
func Install() {
	// Another package may start a process, or copy the environment, as it is initialised.
	settings := takeSettings()
	installAgent(func() { start(settings) }, idle, recovered, dying)
	installLogger(logged)
	installErrorHook(errorStatus)
	installComparer(compared, required)
}

// start runs just before main, when every package has registered its edges.
func start(settings map[string]string) {
	address := settings["LISTEN"]
	if address == "" {
		return
	}
	token := settings["TOKEN"]
	var listener net.Listener
	identity, err := loadIdentity(settings["TLS_CERT"], settings["TLS_KEY"])
	if err == nil {
		listener, err = listen(address, token)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "spanfuzz: agent is off: %v\n", err)
		return
	}
	lastID.Store(randomID())
	running = &hub{service: serviceName(settings["SERVICE"]), token: token, identity: identity, program: instrumented{}}
	running.build = nameBuild(settings["BUILD"])
	running.total.counting = settings["TOTAL"] == "1"
	installPort(libraryPort{})
	go running.accept(listener)
	scheme := ""
	if identity != nil {
		scheme = "tls://"
	}
	fmt.Fprintf(os.Stderr, "spanfuzz: agent of %s listens on %s%s\n", running.service, scheme, listener.Addr())
}

func listen(address, token string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("SPANFUZZ_LISTEN must be host:port: %w", err)
	}
	if token == "" && !resolved.IP.IsLoopback() {
		return nil, errors.New(address + " is not on loopback, so SPANFUZZ_TOKEN must be set")
	}
	return net.Listen("tcp", resolved.String())
}

func serviceName(given string) string {
	if given != "" {
		return given
	}
	path, err := os.Executable()
	if err != nil {
		return "go"
	}
	return path[strings.LastIndexByte(path, os.PathSeparator)+1:]
}
