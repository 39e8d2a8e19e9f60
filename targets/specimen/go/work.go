// The functions that the suite looks for in edge keys.

package main

import "sync/atomic"

var chores atomic.Int64

func branchWork(n int) string {
	switch n {
	case 0:
		return "zero"
	case 1:
		return "one"
	case 2:
		return "two"
	}
	return "many"
}

func loopWork(rounds int) (sum int) {
	for round := range rounds {
		sum += round
	}
	return sum
}

func lateWork() { chores.Add(1) }

func foreverWork() { chores.Add(1) }

func panicWork() { panic("specimen panic") }
