package main

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
)

var (
	pool    *pgxpool.Pool
	generic *sql.DB
)

func connect(address string) {
	pool = must(pgxpool.New(context.Background(), "postgres://postgres@"+address))
	generic = stdlib.OpenDBFromPool(pool)
	must(pool.Exec(context.Background(), "CREATE TABLE item (id INT, name TEXT, price FLOAT)"))
}

func useDatabase() (name string) {
	ctx, price := context.Background(), 2.5
	must(pool.Exec(ctx, "INSERT INTO item VALUES ($1, $2, $3)", pgtype.Int4{Int32: 1, Valid: true}, `a "pen"`, &price))
	pool.Exec(ctx, "DELETE FROM absent")
	pool.QueryRow(ctx, "SELECT 1 / (id - 1) FROM item").Scan(&price)
	var batch pgx.Batch
	batch.Queue("UPDATE item SET price = $1", 3.5)
	must(0, pool.SendBatch(ctx, &batch).Close())
	pool.QueryRow(ctx, "SELECT name FROM item WHERE id = @id", pgx.NamedArgs{"id": 2}).Scan(&name)
	must(0, pool.QueryRow(ctx, "SELECT name, price FROM item WHERE id = $1", 1).Scan(&name, &price))
	must(0, generic.QueryRow("SELECT price FROM item WHERE name = $1", name).Scan(&price))
	return name
}
