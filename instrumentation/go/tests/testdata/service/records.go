package main

import "time"

type parcel struct {
	order
	To      *string `json:"to"`
	Due     time.Time
	Weights map[string]float64 `json:"weights,omitempty"`
	Parts   []*parcel          `json:"parts"`
	Hue     colour             `json:"hue"`
	secret  bool
}

var search struct {
	Page uint8 `form:"page"`
}
