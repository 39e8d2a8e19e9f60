// Package gnet stands for a server that has no hook.
package gnet
