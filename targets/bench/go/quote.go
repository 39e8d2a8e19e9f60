// What an order may hold, and what it costs. Amounts are in cents.

package main

import (
	"errors"
	"fmt"
	"strings"
)

type order struct {
	Customer string `json:"customer"`
	Currency string `json:"currency"`
	Express  bool   `json:"express"`
	Items    []item `json:"items"`
}

type item struct {
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
	Price    int64  `json:"price"`
}

type quote struct {
	Customer string `json:"customer"`
	Currency string `json:"currency"`
	Subtotal int64  `json:"subtotal"`
	Discount int64  `json:"discount"`
	Shipping int64  `json:"shipping"`
	Tax      int64  `json:"tax"`
	Total    int64  `json:"total"`
}

var taxPercent = map[string]int64{"EUR": 21, "GBP": 20, "USD": 7}

func (o order) validate() error {
	if o.Customer == "" || len(o.Customer) > 64 {
		return errors.New("customer must have 1 to 64 bytes")
	}
	if _, known := taxPercent[o.Currency]; !known {
		return errors.New("currency must be EUR, GBP or USD")
	}
	if len(o.Items) == 0 || len(o.Items) > 100 {
		return errors.New("an order has 1 to 100 items")
	}
	for i, it := range o.Items {
		if err := it.validate(); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	return nil
}

func (it item) validate() error {
	family, number, _ := strings.Cut(it.SKU, "-")
	switch {
	case family == "" || number == "":
		return errors.New("sku must be like A-1")
	case it.Quantity < 1 || it.Quantity > 1000:
		return errors.New("quantity must be 1 to 1000")
	case it.Price < 0 || it.Price > 10_000_000:
		return errors.New("price must be 0 to 10000000")
	}
	for _, digit := range number {
		if digit < '0' || digit > '9' {
			return errors.New("sku must end in digits")
		}
	}
	return nil
}

func (o order) price() quote {
	q := quote{Customer: o.Customer, Currency: o.Currency}
	for _, it := range o.Items {
		amount := it.Quantity * it.Price
		q.Subtotal += amount
		q.Discount += amount * it.discountPercent() / 100
	}
	net := q.Subtotal - q.Discount
	if o.Express {
		q.Shipping = 1500
	} else if net < 5000 {
		q.Shipping = 490
	}
	q.Tax = (net + q.Shipping) * taxPercent[o.Currency] / 100
	q.Total = net + q.Shipping + q.Tax
	return q
}

func (it item) discountPercent() int64 {
	switch {
	case strings.HasPrefix(it.SKU, "SALE-"):
		return 30
	case it.Quantity >= 100:
		return 15
	case it.Quantity >= 10:
		return 5
	}
	return 0
}
