package main

import "sync/atomic"

var chores atomic.Int64

// chore is the work that tests look for.
// They know its line.
func chore() { chores.Add(1) }
