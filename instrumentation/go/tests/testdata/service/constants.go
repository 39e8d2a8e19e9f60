package main

import (
	"errors"
	"fmt"
	"log"
	"time"
)

type level int

const (
	low level = iota + 1
	high
)

const open, shut = "open", "shut"

type order struct {
	Size   string `json:"size,omitempty" validate:"oneof=small large"`
	Hidden int    `json:"-"`
}

var (
	rates    = map[string]int{"EUR": -40, "USD": 24 * 60}
	carriers = []string{"post", "courier"}
	sample   = order{"medium", '@'}
	magic    = []byte{201, 202}
	patience = 30 * time.Second
	errGone  = errors.New("gone")
)

func complain(name string) error {
	log.Print("complaining")
	return fmt.Errorf("no %s: %w", fmt.Sprintf("%q", name+".txt"), errGone)
}
