// What a shipment costs, and how long it takes.

package main

import "fmt"

const maxGrams = 31_500

// The values of Speed in the schema.
const (
	standard = iota
	express
	overnight
)

// The shop is in Germany, and each border adds a zone.
var zones = map[string]int{"DE": 0, "AT": 1, "FR": 1, "NL": 1, "ES": 2, "IT": 2}

type shipment struct {
	To    struct{ Name, Country string }
	Grams int
	Speed int
}

type price struct {
	Cents int `json:"cents"`
	Days  int `json:"days"`
}

func quote(s shipment) (price, error) {
	zone, served := zones[s.To.Country]
	switch {
	case s.To.Name == "" || len(s.To.Name) > 60:
		return price{}, teal("the name must have 1 to 60 bytes")
	case !served:
		return price{}, teal("we do not ship to this country")
	case s.Grams < 1 || s.Grams > maxGrams:
		return price{}, teal(fmt.Sprintf("a parcel weighs from 1 to %d grams", maxGrams))
	case !faulty && (s.Speed < standard || s.Speed > overnight): // unknown-speed
		return price{}, teal("no such speed")
	}
	cents := 490 + 300*zone + s.Grams/20
	switch s.Speed {
	case standard:
		return price{cents, 3 + zone}, nil
	case express:
		return price{2 * cents, 2 + zone}, nil
	case overnight:
		return price{4 * cents, 1}, nil
	}
	panic(fmt.Sprintf("no tariff for speed %d", s.Speed))
}
