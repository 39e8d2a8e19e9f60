//go:build ignore

// Hands the agent each statement of pgx's own interface that succeeds, and each row as it is read.

package pgx

import (
	"context"
	"time"
	_ "unsafe"

	"github.com/jackc/pgx/v5/pgtype"
)

//go:linkname spanfuzzRecording runtime.spanfuzzRecording
func spanfuzzRecording() bool

type spanfuzzReportedKey struct{}

// SpanfuzzReported marks a statement that database/sql reports, so that it is not reported twice.
func SpanfuzzReported(ctx context.Context) context.Context {
	if !spanfuzzRecording() {
		return ctx
	}
	return context.WithValue(ctx, spanfuzzReportedKey{}, true)
}

func (c *Conn) spanfuzzStatement(ctx context.Context, sql string, arguments []any) spanfuzzStatement {
	if c == nil || ctx == nil || sql == "" || !spanfuzzRecording() || ctx.Value(spanfuzzReportedKey{}) != nil {
		return nil
	}
	if prepared := c.preparedStatements[sql]; prepared != nil {
		sql = prepared.SQL
	}
	return spanfuzzAgent().Statement(sql, func() []any {
		values := make([]any, len(arguments))
		for i, argument := range arguments {
			values[i] = c.spanfuzzParameter(argument)
		}
		return values
	})
}

// spanfuzzParameter turns pointers and the types of pgtype into plain values, by way of their text.
func (c *Conn) spanfuzzParameter(argument any) any {
	switch argument.(type) {
	case nil, bool, string, []byte, time.Time, int, int8, int16, int32, int64, uint, uint8, uint16, uint32, uint64, float32, float64:
		return argument
	}
	var oid uint32
	if known, ok := c.typeMap.TypeForValue(argument); ok {
		oid = known.OID
	}
	text, err := c.typeMap.Encode(oid, pgtype.TextFormatCode, argument, []byte{})
	if err != nil {
		return argument
	}
	return c.spanfuzzDecode(oid, pgtype.TextFormatCode, text)
}

func (c *Conn) spanfuzzDecode(oid uint32, format int16, data []byte) any {
	if data == nil {
		return nil
	}
	if known, ok := c.typeMap.TypeForOID(oid); ok {
		if value, err := known.Codec.DecodeDatabaseSQLValue(c.typeMap, oid, format, data); err == nil {
			return value
		}
	}
	return data
}

func (c *Conn) spanfuzzExecuted(ctx context.Context, sql string, arguments []any, err error) {
	if err != nil {
		return
	}
	if statement := c.spanfuzzStatement(ctx, sql, arguments); statement != nil {
		statement.Complete()
	}
}

// spanfuzzBatched is deferred by Exec on the results of a batch. It is given the position at that time, and the one after.
func (c *Conn) spanfuzzBatched(ctx context.Context, batch *Batch, position int, next *int, err *error) {
	if *next > position {
		c.spanfuzzExecuted(ctx, batch.QueuedQueries[position].SQL, batch.QueuedQueries[position].Arguments, *err)
	}
}

func (rows *baseRows) spanfuzzRow() {
	if rows.rowCount == 1 {
		if spanfuzzRecording() {
			spanfuzzAgent().FoundRow(rows.sql)
		}
		rows.spanfuzz = rows.conn.spanfuzzStatement(rows.ctx, rows.sql, rows.args)
	}
	if rows.spanfuzz == nil {
		return
	}
	var columns []string
	var values []any
	for i, field := range rows.FieldDescriptions() {
		if i < len(rows.values) {
			columns = append(columns, field.Name)
			values = append(values, rows.conn.spanfuzzDecode(field.DataTypeOID, field.Format, rows.values[i]))
		}
	}
	rows.spanfuzz.Row(columns, values)
}

// spanfuzzClosed runs once the query's outcome is known.
func (rows *baseRows) spanfuzzClosed() {
	if rows.spanfuzz != nil {
		rows.spanfuzz.Complete()
	} else if rows.rowCount == 0 {
		rows.conn.spanfuzzExecuted(rows.ctx, rows.sql, rows.args, rows.err)
	}
}
