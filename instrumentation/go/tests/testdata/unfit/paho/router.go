// Package mqtt stands for a version of a library that has nothing where the hooks belong.
package mqtt

func Version() string { return "unheard of" }
