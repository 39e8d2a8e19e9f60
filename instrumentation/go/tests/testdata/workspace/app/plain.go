//go:build !flavored

package main

func flavor() string { return "plain" }
