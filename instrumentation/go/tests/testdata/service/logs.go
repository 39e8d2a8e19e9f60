package main

import (
	"context"
	"log"
	"log/slog"
	"os"
)

func init() {
	route("/log", func() {
		slog.Warn("only a warning")
		slog.Error("through log", "key", 1) // logs 2 through log
		log.Printf("plain %d", 1)           // logs 1 plain 1
		structured := slog.New(slog.NewJSONHandler(os.Stderr, nil))
		structured.LogAttrs(context.Background(), slog.LevelError, "as JSON")     // logs 2 as JSON
		slog.NewLogLogger(structured.Handler(), slog.LevelError).Print("bridged") // logs 1 bridged
	})
}
