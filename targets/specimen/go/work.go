// The functions that the suite looks for in edge keys.

package main

import (
	"strings"
	"sync/atomic"
)

type suit string

const (
	hearts suit = "hearts"
	spades suit = "spades"
	clubs  suit = "clubs"
)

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

func compareWork(n int, s string) (outcome suit) {
	if n == 48879 {
		outcome = hearts
	}
	if n+1000 == 77777 {
		outcome = spades
	}
	switch n {
	case 1111:
		outcome = hearts
	case 2222:
		outcome = spades
	case 3333:
		outcome = clubs
	}
	if s == "lighthouse" {
		outcome = clubs
	}
	switch s {
	case "north":
		outcome = hearts
	case "south":
		outcome = spades
	case "westward":
		outcome = clubs
	}
	if strings.HasPrefix(s, "pre-") {
		outcome = hearts
	}
	if strings.HasSuffix(s, ".suffix") {
		outcome = spades
	}
	if strings.Contains(s, "needle") {
		outcome = clubs
	}
	if strings.EqualFold(s, "CaseBlind") {
		outcome = hearts
	}
	return outcome
}

func lateWork() { chores.Add(1) }

func foreverWork() { chores.Add(1) }

func panicWork() { panic("specimen panic") }
