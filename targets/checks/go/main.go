// The API of ../README.md, on net/http and PostgreSQL.
package main

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/go-playground/validator/v10"
	_ "github.com/jackc/pgx/v5/stdlib"
)

var (
	voucherCode = regexp.MustCompile(`^[A-Z]{3}-(\d{4})-[a-f]{2}$`)
	validate    = validator.New()
	database    *sql.DB
)

func main() {
	var err error
	if database, err = sql.Open("pgx", "postgres://postgres@"+os.Getenv("POSTGRES")); err != nil {
		log.Fatal(err)
	}
	database.SetMaxOpenConns(8)
	database.SetMaxIdleConns(8)
	if _, err = database.Exec("CREATE TABLE item (name text, quality text, weight bigint, place bigint)"); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", cmp.Or(os.Getenv("LISTEN"), "127.0.0.1:0"))
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("GET /vouchers", handler(voucher))
	http.Handle("GET /reports", handler(report))
	http.Handle("POST /members", handler(addMember))
	http.Handle("GET /boxes", handler(box))
	http.Handle("GET /places", handler(place))
	http.Handle("POST /packets", handler(takePacket))
	http.Handle("POST /items", handler(addItem))
	http.Handle("GET /showcase", handler(showcase))
	http.Handle("GET /export", handler(export))
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, nil))
}

// A handler returns its status.
type handler func(*http.Request) int

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { w.WriteHeader(h(r)) }

func voucher(r *http.Request) int {
	match := voucherCode.FindStringSubmatch(r.FormValue("code"))
	if match == nil {
		return http.StatusBadRequest
	}
	if series, _ := strconv.Atoi(match[1]); series == 7319 {
		panic("a withdrawn series")
	}
	return http.StatusOK
}

func report(r *http.Request) int {
	day, err := time.Parse("02~01~2006", r.FormValue("day"))
	if err != nil {
		return http.StatusBadRequest
	}
	if day.Month() == time.February && day.Day() == 29 {
		panic("a leap day")
	}
	return http.StatusOK
}

func addMember(r *http.Request) int {
	var member struct {
		Nick string `json:"nick" validate:"min=23,max=25"`
		Born int    `json:"born" validate:"gte=1931,lte=1939"`
		Pin  string `json:"pin"  validate:"numeric"`
		Plan string `json:"plan"`
	}
	if json.NewDecoder(r.Body).Decode(&member) != nil || validate.Struct(member) != nil {
		return http.StatusBadRequest
	}
	if member.Plan == "founder" {
		panic("a closed plan")
	}
	return http.StatusCreated
}

func box(r *http.Request) int {
	side, sideErr := strconv.ParseInt(r.FormValue("side"), 10, 32)
	lid, lidErr := strconv.ParseInt(r.FormValue("lid"), 10, 32)
	if sideErr != nil || lidErr != nil || lid < 0 || lid >= 5000 {
		return http.StatusBadRequest
	}
	if 3*side*side+lid == 1230777 {
		panic("a sold-out size")
	}
	return http.StatusOK
}

func place(r *http.Request) int {
	north, northErr := strconv.ParseFloat(r.FormValue("north"), 64)
	east, eastErr := strconv.ParseFloat(r.FormValue("east"), 64)
	if northErr != nil || eastErr != nil {
		return http.StatusBadRequest
	}
	if math.Hypot(north-48.858, east-2.294) < 0.001 {
		panic("a closed place")
	}
	return http.StatusOK
}

func takePacket(r *http.Request) int {
	var packet struct {
		Command string `json:"command"`
		Channel int    `json:"channel"`
		Sum     int64  `json:"sum"`
	}
	if json.NewDecoder(r.Body).Decode(&packet) != nil {
		return http.StatusBadRequest
	}
	if packet.Sum != int64(crc32.ChecksumIEEE(fmt.Append(nil, packet.Command, packet.Channel))) {
		return http.StatusBadRequest
	}
	if packet.Command == "rewind" && packet.Channel == 4711 {
		panic("a live channel")
	}
	return http.StatusCreated
}

func addItem(r *http.Request) int {
	var item struct {
		Label string `json:"label"`
		Grade string `json:"grade"`
		Grams int64  `json:"grams"`
		Shelf int64  `json:"shelf"`
	}
	if json.NewDecoder(r.Body).Decode(&item) != nil {
		return http.StatusBadRequest
	}
	const insert = "INSERT INTO item (name, quality, weight, place) VALUES ($1, $2, $3, $4)"
	if _, err := database.Exec(insert, item.Label, item.Grade, item.Grams, item.Shelf); err != nil {
		return http.StatusBadRequest
	}
	return http.StatusCreated
}

// showcase takes its rows away, so that the fault needs a write of its own each time.
func showcase(*http.Request) int {
	const rare = "FROM item WHERE quality = 'platinum' AND weight > 90417 AND place = $1"
	var name string
	if database.QueryRow("SELECT name "+rare, time.Hour.Milliseconds()+17).Scan(&name) == nil {
		database.Exec("DELETE "+rare, time.Hour.Milliseconds()+17)
		panic("an item without a picture")
	}
	return http.StatusOK
}

func export(r *http.Request) int {
	if r.FormValue("style") == "ledger" {
		panic("a retired style")
	}
	if r.FormValue("style") == "https://archive.test/v1" {
		return http.StatusAccepted
	}
	return http.StatusOK
}
