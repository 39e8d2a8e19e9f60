// The CPU-bound routes, which ../handlers.py describes.

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

const (
	maxWait = time.Minute
	// A longer line would keep editDistance busy for seconds.
	maxLine = 4096
)

func computing(compute func(body []byte) (result uint32, ok bool)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody)); err == nil {
			if result, ok := compute(body); ok {
				fmt.Fprintln(w, result)
				return
			}
		}
		http.Error(w, "invalid body", http.StatusBadRequest)
	}
}

func wait(body []byte) (uint32, bool) {
	milliseconds, err := strconv.ParseUint(string(body), 10, 32)
	if err != nil {
		return 0, false
	}
	time.Sleep(min(time.Duration(milliseconds)*time.Millisecond, maxWait))
	return uint32(milliseconds), true
}

type parser struct {
	text   []byte
	at     int
	x      uint32
	failed bool
}

func sumOfValues(body []byte) (total uint32, ok bool) {
	for x := range uint32(20) {
		p := parser{text: body, x: x}
		total += p.sum()
		if p.failed || p.at < len(body) {
			return 0, false
		}
	}
	return total, true
}

// peek skips spaces, and returns 0 at the end.
func (p *parser) peek() byte {
	for p.at < len(p.text) {
		if next := p.text[p.at]; next != ' ' {
			return next
		}
		p.at++
	}
	return 0
}

func (p *parser) sum() uint32 {
	value := p.product()
	for {
		switch p.peek() {
		case '+':
			p.at++
			value += p.product()
		case '-':
			p.at++
			value -= p.product()
		default:
			return value
		}
	}
}

func (p *parser) product() uint32 {
	value := p.factor()
	for p.peek() == '*' {
		p.at++
		value *= p.factor()
	}
	return value
}

func (p *parser) factor() (value uint32) {
	switch next := p.peek(); {
	case next == 'x':
		p.at++
		return p.x
	case next == '(':
		p.at++
		value = p.sum()
		if p.peek() != ')' {
			p.failed = true
			return 0
		}
		p.at++
	case next >= '0' && next <= '9':
		for p.at < len(p.text) && p.text[p.at] >= '0' && p.text[p.at] <= '9' {
			value = value*10 + uint32(p.text[p.at]-'0')
			p.at++
		}
	default:
		p.failed = true
	}
	return value
}

func sortedChecksum(body []byte) (checksum uint32, ok bool) {
	parsed, err := strconv.ParseUint(string(body), 10, 32)
	if err != nil {
		return 0, false
	}
	seed, numbers := uint32(parsed), make([]uint32, 20_000)
	for i := range numbers {
		seed = seed*1664525 + 1013904223
		numbers[i] = seed >> 8
	}
	quicksort(numbers)
	for position, number := range numbers {
		checksum += uint32(position) * number
	}
	return checksum, true
}

func quicksort(numbers []uint32) {
	if len(numbers) < 2 {
		return
	}
	pivot, low, high := numbers[len(numbers)/2], 0, len(numbers)-1
	for low <= high {
		for numbers[low] < pivot {
			low++
		}
		for numbers[high] > pivot {
			high--
		}
		if low <= high {
			numbers[low], numbers[high] = numbers[high], numbers[low]
			low++
			high--
		}
	}
	quicksort(numbers[:high+1])
	quicksort(numbers[low:])
}

func editDistance(body []byte) (uint32, bool) {
	first, second, found := bytes.Cut(body, []byte("\n"))
	if !found || len(first) > maxLine || len(second) > maxLine {
		return 0, false
	}
	above, row := make([]uint32, len(second)+1), make([]uint32, len(second)+1)
	for j := range above {
		above[j] = uint32(j)
	}
	for i, a := range first {
		row[0] = uint32(i + 1)
		for j, b := range second {
			best := above[j]
			if a != b {
				best++
			}
			if deleted := above[j+1] + 1; deleted < best {
				best = deleted
			}
			if inserted := row[j] + 1; inserted < best {
				best = inserted
			}
			row[j+1] = best
		}
		above, row = row, above
	}
	return above[len(second)], true
}
