// Input that libraries check, on routes that gin declares.

package main

import (
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/google/uuid"
)

type member struct {
	Name string `form:"name" binding:"min=5"`
	Age  int    `form:"age"  binding:"gt=17"`
	Plan string `form:"plan" binding:"oneof=free a.b"`
	Code string `form:"code" binding:"numeric"`
}

var tiers = map[string]int{"gold": 1}

func init() {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	checks := router.Group("/checks")
	checks.GET("/member", func(c *gin.Context) { c.BindQuery(&member{}) })
	checks.GET("/parse", parse)
	checks.Group("/old").DELETE("/:id", func(*gin.Context) {})
	http.Handle("/checks/", router)
}

func parse(c *gin.Context) {
	text := c.Query("s")
	strconv.Atoi(text)
	time.Parse("2 Jan 06, 3:04PM", text)
	time.ParseDuration(text)
	uuid.Parse(text)
	c.String(200, c.Request.Header.Get("X-Trial"), tiers[text])
}
