// The hook in database/sql. A statement's parameters and rows become JSON, which is written by hand,
// as encoding/json is not among net/http's imports.

package agent

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
)

const (
	maxRows      = 16
	maxFoundRows = 64
)

type statement struct {
	*payload
	rows int
}

// Statement records one that succeeded. It calls for the parameters only if they are wanted.
func (libraryPort) Statement(text string, parameters func() []any) portStatement {
	p := currentSpan().newPayload(0, false, "sql", text)
	if p == nil {
		return nil
	}
	list := []byte("[]")
	for _, value := range parameters() {
		var fits bool
		if list, fits = appendListed(list, appendJSON(nil, value)); !fits {
			break
		}
	}
	p.edit(false, func(c *content) { *c = content{"application/json", list} })
	p.edit(true, func(c *content) { *c = content{"application/json", []byte("[]")} })
	return &statement{payload: p}
}

// FoundRow notes that a query has returned a row.
func (libraryPort) FoundRow(text string) {
	s := currentSpan()
	if s == nil || s.link == nil {
		return
	}
	digest := queryDigest(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	if list := &s.effects.foundRows; s.phase != closed && len(*list) < maxFoundRows && !slices.Contains(*list, digest) {
		*list = append(*list, digest)
	}
}

// queryDigest takes only the letters outside quoted literals, so it is the same whatever the values are.
func queryDigest(text string) uint64 {
	digest, quoted := uint64(0xcbf29ce484222325), false
	for i := 0; i < len(text); i++ {
		if letter := text[i] | 0x20; text[i] == '\'' {
			quoted = !quoted
		} else if !quoted && 'a' <= letter && letter <= 'z' {
			digest = (digest ^ uint64(letter)) * 0x100000001b3
		}
	}
	return digest
}

func (s *statement) Row(columns []string, values []any) {
	if s.rows++; s.rows > maxRows || len(columns) != len(values) {
		return
	}
	row := []byte{'{'}
	for i, column := range columns {
		if i > 0 {
			row = append(row, ',')
		}
		row = appendJSON(append(appendJSONString(row, column), ':'), values[i])
	}
	s.edit(true, func(c *content) { c.data, _ = appendListed(c.data, append(row, '}')) })
}

// appendListed leaves out an item that does not fit, so that the list is still JSON.
func appendListed(list, item []byte) (longer []byte, fits bool) {
	if len(list)+len(item) >= maxBody {
		return list, false
	}
	if list = list[:len(list)-1]; len(list) > 1 {
		list = append(list, ',')
	}
	return append(append(list, item...), ']'), true
}

// appendJSON knows the types of a driver.Value. Any other is shown as text.
func appendJSON(b []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(b, "null"...)
	case bool, int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64:
		return fmt.Append(b, value)
	case float32:
		return appendJSONNumber(b, float64(value), 32)
	case float64:
		return appendJSONNumber(b, value, 64)
	case string:
		return appendJSONString(b, value)
	case []byte:
		return appendJSONString(b, string(value[:min(len(value), maxMessage)]))
	case time.Time:
		return strconv.AppendQuote(b, value.Format(time.RFC3339Nano))
	}
	return appendJSONString(b, fmt.Sprint(value))
}

func appendJSONNumber(b []byte, number float64, bits int) []byte {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return append(b, "null"...)
	}
	return append(b, decimal(number, bits)...)
}

// appendJSONString cuts a long text, so that one column cannot crowd out its row.
func appendJSONString(b []byte, text string) []byte {
	b = append(b, '"')
	for _, r := range text[:min(len(text), maxMessage)] {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r < ' ':
			b = append(b, '\\', 'u', '0', '0', hexDigits[r>>4], hexDigits[r&15])
		default:
			b = append(b, string(r)...)
		}
	}
	return append(b, '"')
}
