//go:build go1.23 && !go1.27

// The old version in go.mod would keep the type checker from reading generic aliases.
//
//go:debug gotypesalias=1
package main
