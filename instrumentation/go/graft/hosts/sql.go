//go:build ignore

// Hands the agent each statement that succeeds, and each row as it is read.

package sql

import (
	"database/sql/driver"
	_ "unsafe"
)

//go:linkname spanfuzzRecording runtime.spanfuzzRecording
func spanfuzzRecording() bool

func spanfuzzQueried(query string, args []any) spanfuzzStatement {
	if !spanfuzzRecording() {
		return nil
	}
	values := append([]any(nil), args...)
	return spanfuzzAgent().Statement(query, func() []any {
		for i := range values {
			if named, ok := values[i].(NamedArg); ok {
				values[i] = named.Value
			}
			if value, err := driver.DefaultParameterConverter.ConvertValue(values[i]); err == nil {
				values[i] = value
			}
		}
		return values
	})
}

func spanfuzzExecuted(query string, args []any, err *error) {
	if *err == nil {
		spanfuzzComplete(spanfuzzQueried(query, args))
	}
}

func spanfuzzComplete(statement spanfuzzStatement) {
	if statement != nil {
		statement.Complete()
	}
}

// spanfuzzRow runs under the connection's lock.
func (rs *Rows) spanfuzzRow() {
	if rs.spanfuzzQuery != "" && spanfuzzRecording() {
		spanfuzzAgent().FoundRow(rs.spanfuzzQuery)
	}
	rs.spanfuzzQuery = ""
	if rs.spanfuzz == nil {
		return
	}
	values := make([]any, len(rs.lastcols))
	for i, value := range rs.lastcols {
		values[i] = value
	}
	rs.spanfuzz.Row(rs.rowsi.Columns(), values)
}
