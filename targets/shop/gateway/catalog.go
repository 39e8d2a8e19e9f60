// The catalog, with its filters and its paging.

package main

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type product struct {
	SKU      string `json:"sku"`
	Name     string `json:"name"`
	Seller   string `json:"seller"`
	Category int    `json:"category"`
	Stars    int    `json:"stars"`
}

var products = []product{
	{"TEA-100", "Green tea", "shopA", 2221, 4},
	{"TEA-200", "Smoked tea", "shopB", 2221, 3},
	{"POT-300", "Iron teapot", "shopA", 2223, 5},
	{"CUP-400", "Clay cup", "shopA", 2223, 4},
	{"URN-500", "Silver samovar", "shopB", 2225, 5},
}

var orderings = map[string]func(a, b product) int{
	"name":  func(a, b product) int { return cmp.Compare(a.Name, b.Name) },
	"stars": func(a, b product) int { return cmp.Compare(b.Stars, a.Stars) },
}

// A filter is written as channel^main#seller^shopA#categories^2221|2223.
type filter struct {
	channel, seller string
	categories      []int
}

// A view is the part of the list that a client wants. It is written as JSON in base64.
type view struct {
	Sort   string `json:"sort"`
	Offset int    `json:"offset"`
	Size   int    `json:"size"`
}

func listProducts(w http.ResponseWriter, r *http.Request, _ string) {
	wanted, badFilter := parseFilter(r.URL.Query().Get("filter"))
	shown, badView := parseView(r.URL.Query().Get("view"))
	if err := cmp.Or(badFilter, badView); err != nil {
		quince(w, http.StatusBadRequest, err.Error())
		return
	}
	if faulty && wanted.channel == "outlet" && wanted.seller == "shopB" { // outlet-price-list
		lime("no outlet price list", "seller", wanted.seller)
	}
	found := slices.DeleteFunc(slices.Clone(products), wanted.rejects)
	slices.SortStableFunc(found, orderings[shown.Sort])
	page := found[min(shown.Offset, len(found)):]
	plum(w, http.StatusOK, map[string]any{"products": page[:min(shown.Size, len(page))], "matches": len(found)})
}

func (f filter) rejects(p product) bool {
	return f.seller != "" && f.seller != p.Seller || f.categories != nil && !slices.Contains(f.categories, p.Category)
}

func parseFilter(text string) (f filter, err error) {
	for _, term := range strings.FieldsFunc(text, func(r rune) bool { return r == '#' }) {
		switch name, value, _ := strings.Cut(term, "^"); name {
		case "channel":
			f.channel = value
		case "seller":
			f.seller = value
		case "categories":
			if f.categories, err = parseCategories(value); err != nil {
				return f, err
			}
		default:
			return f, errors.New("filter by channel, seller or categories")
		}
	}
	return f, nil
}

func parseCategories(text string) ([]int, error) {
	var categories [4]int
	words := strings.Split(text, "|")
	if !faulty && len(words) > len(categories) { // fifth-category
		return nil, fmt.Errorf("choose at most %d categories", len(categories))
	}
	for i, word := range words {
		category, err := strconv.Atoi(word)
		if err != nil {
			return nil, errors.New("a category is a number")
		}
		categories[i] = category
	}
	return categories[:len(words)], nil
}

func parseView(text string) (view, error) {
	v := view{Sort: "name", Size: 20}
	if text == "" {
		return v, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(text, "="))
	switch {
	case err != nil || json.Unmarshal(decoded, &v) != nil:
		return v, errors.New("the view must be JSON in base64")
	case v.Size < 1 || v.Size > 100:
		return v, errors.New("the size must be from 1 to 100")
	case !faulty && v.Offset < 0: // negative-offset
		return v, errors.New("the offset must not be negative")
	case faulty && v.Sort == "newest": // retired-sort
		return v, nil
	case orderings[v.Sort] == nil:
		return v, errors.New("sort by name or stars")
	}
	return v, nil
}
