// The parcels that were booked. Only the latest are kept.

package main

import (
	"crypto/rand"
	"errors"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const kept = 10_000

type parcel struct {
	ID    string `json:"id"`
	Price price  `json:"price"`
	State string `json:"state"`
	Depot string `json:"depot"`
	// How often each depot has reported damage.
	damage map[string]int
}

type trackingNumber struct{ ID string }

// A scan is what a depot says when it handles a parcel.
type scan struct{ Parcel, Event string }

type parcels struct {
	sync.Mutex
	byID map[string]*parcel
	// Oldest first.
	ids []string
}

func newParcels() *parcels {
	return &parcels{byID: map[string]*parcel{}}
}

func (all *parcels) book(s shipment) (parcel, error) {
	price, err := quote(s)
	if err != nil {
		return parcel{}, err
	}
	p := parcel{ID: "PCL-" + rand.Text()[:12], Price: price, State: "booked"}
	if !faulty { // damaged-parcel
		p.damage = map[string]int{}
	}

	all.Lock()
	defer all.Unlock()
	if len(all.ids) == kept {
		delete(all.byID, all.ids[0])
		all.ids = all.ids[1:]
	}
	all.byID[p.ID], all.ids = &p, append(all.ids, p.ID)
	return p, nil
}

func (all *parcels) track(number trackingNumber) (parcel, error) {
	all.Lock()
	defer all.Unlock()
	if p := all.byID[number.ID]; p != nil {
		return *p, nil
	}
	return parcel{}, status.Error(codes.NotFound, "no such parcel")
}

func (all *parcels) record(depot string, s scan) error {
	all.Lock()
	defer all.Unlock()
	p := all.byID[s.Parcel]
	if p == nil {
		return errors.New("no such parcel")
	}
	switch s.Event {
	case "collected", "sorted", "delivered":
		p.State = s.Event
	case "damaged":
		p.damage[depot]++
	default:
		return errors.New("no such event")
	}
	p.Depot = depot
	return nil
}
