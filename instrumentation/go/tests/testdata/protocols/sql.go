package main

import (
	"database/sql"
	"fmt"
	"net/http"

	_ "github.com/proullon/ramsql/driver"
)

func serveSQL() {
	db := must(sql.Open("ramsql", "shop"))
	must(db.Exec("CREATE TABLE item (id INT, name TEXT, price FLOAT)"))
	must(db.Exec("CREATE TABLE many (id INT)"))
	for id := range 20 {
		must(db.Exec("INSERT INTO many (id) VALUES ($1)", id))
	}
	insert := must(db.Prepare("INSERT INTO item (id, name, price) VALUES ($1, $2, $3)"))
	find := must(db.Prepare("SELECT name FROM item WHERE id = $1"))

	http.HandleFunc("/sql", func(w http.ResponseWriter, _ *http.Request) {
		must(insert.Exec(1, `a "pen"`, 2.5))
		transaction := must(db.Begin())
		must(transaction.Exec("UPDATE item SET price = $1 WHERE id = $2", sql.NullFloat64{Float64: 3.5, Valid: true}, 1))
		transaction.Commit()
		db.Exec("DELETE FROM absent")
		var name string
		var price float64
		find.QueryRow(1).Scan(&name)
		db.QueryRow("SELECT name, price FROM item WHERE id = $1", 1).Scan(&name, &price)
		fmt.Fprint(w, name, price)
	})
	http.HandleFunc("/rows", func(w http.ResponseWriter, _ *http.Request) {
		for range 40 {
			for rows := must(db.Query("SELECT id FROM many")); rows.Next(); {
			}
		}
	})
}
