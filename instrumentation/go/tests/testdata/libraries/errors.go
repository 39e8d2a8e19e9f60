package main

import (
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/gzhttp"
)

func init() {
	deferring := func(w http.ResponseWriter, r *http.Request) {
		defer cleanUp()
		fail(w, r)
	}
	plain := http.HandlerFunc(deferring)
	http.Handle("/fail/plain", plain)
	http.Handle("/fail/timeout", http.TimeoutHandler(plain, time.Minute, ""))
	http.Handle("/fail/gzip", gzhttp.GzipHandler(plain))

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(func(c *gin.Context) {
		c.Next()
		cleanUp()
	})
	router.GET("/fail/gin", failInGin)
	router.GET("/fail/revoked", func(c *gin.Context) {
		failInGin(c)
		c.Status(http.StatusConflict)
	})
	http.Handle("/fail/", router)

	http.HandleFunc("/fail/central", func(w http.ResponseWriter, r *http.Request) {
		defer cleanUp()
		if err := returnError(); err != nil {
			fail(w, r)
		}
	})
	http.HandleFunc("/wrapped-log", callLogger)
}

func fail(w http.ResponseWriter, _ *http.Request) { http.Error(w, "failed", http.StatusBadGateway) }

// gin writes this status when the last middleware has returned.
func failInGin(c *gin.Context) { c.Status(http.StatusBadGateway) }

func returnError() error { return errors.New("failed") }

func cleanUp() {}

func callLogger(http.ResponseWriter, *http.Request) { ownLogger("failed") }

func ownLogger(message string) { slog.Error(message) }
