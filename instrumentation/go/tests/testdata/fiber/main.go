// A service on fasthttp, alone or under Fiber 2 or 3, that uses PostgreSQL through pgx.
package main

import (
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"

	fiber2 "github.com/gofiber/fiber/v2"
	fiber3 "github.com/gofiber/fiber/v3"
	"github.com/valyala/fasthttp"
)

var address string

func main() {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address = listener.Addr().String()
	if database := os.Getenv("DATABASE"); database != "" {
		connect(database)
	}
	fmt.Println("listening on", "http://"+address)
	switch os.Getenv("SERVER") {
	case "fiber2":
		app := fiber2.New(fiber2.Config{DisableStartupMessage: true})
		app.Get("/fail", func(c *fiber2.Ctx) error { return c.SendStatus(503) })
		app.Use(func(c *fiber2.Ctx) error { serve(c.Context()); return nil })
		log.Fatal(app.Listener(listener))
	case "fiber3":
		app := fiber3.New()
		app.Get("/fail", func(c fiber3.Ctx) error { return c.SendStatus(503) })
		app.Use(func(c fiber3.Ctx) error { serve(c.RequestCtx()); return nil })
		log.Fatal(app.Listener(listener, fiber3.ListenConfig{DisableStartupMessage: true}))
	default:
		log.Fatal(fasthttp.Serve(listener, fasthttp.TimeoutHandler(serve, time.Minute, "")))
	}
}

func serve(ctx *fasthttp.RequestCtx) {
	switch string(ctx.Path()) {
	case "/work":
		work(ctx)
	case "/call":
		call(ctx)
	case "/fail":
		ctx.SetStatusCode(503)
	case "/sql":
		ctx.WriteString(useDatabase())
	}
}

func work(ctx *fasthttp.RequestCtx) {
	ctx.SetContentType("text/echo")
	ctx.WriteString(strings.ToUpper(string(ctx.PostBody())))
}

// call answers with the headers that the call has left in its request and its response.
func call(ctx *fasthttp.RequestCtx) {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI("http://" + address + "/work?q=1")
	request.Header.SetMethod("POST")
	request.Header.SetContentType("text/sent")
	request.Header.Set("Baggage", "user=ada")
	request.SetBodyString("hi")
	must(0, fasthttp.Do(&request, &response))
	fmt.Fprintf(ctx, "[%s] [%s] [%s]", request.Header.Peek("Baggage"), request.Header.Peek("Traceparent"), response.Header.Peek("Spanfuzz-Ack"))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
