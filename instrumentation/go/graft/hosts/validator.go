//go:build ignore

// Reports the rules of go-playground/validator that a value breaks. It checks most formats with a regular expression or
// a time layout, and those packages report for themselves.

package validator

import (
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var spanfuzzExamples = map[string]string{
	"email": "name@example.com", "url": "http://example.test/a", "uri": "http://example.test/a", "http_url": "http://example.test/a",
	"ip": "127.0.0.1", "ipv4": "127.0.0.1", "ipv6": "::1", "json": "{}", "boolean": "true", "timezone": "UTC",
}

func spanfuzzFailed(err *error) {
	failures, _ := (*err).(ValidationErrors)
	if !spanfuzzAsks() {
		return
	}
	for _, failure := range failures {
		if value := reflect.Indirect(reflect.ValueOf(failure.Value())); value.IsValid() {
			spanfuzzBounds(failure.ActualTag(), failure.Param(), value)
			spanfuzzForm(failure.ActualTag(), failure.Param(), value)
		}
	}
}

func spanfuzzBounds(rule, parameter string, value reflect.Value) {
	bound, err := strconv.ParseFloat(parameter, 64)
	size := spanfuzzSize(value)
	if err != nil || size == "" || rule == "eq" && value.Kind() == reflect.String {
		return
	}
	// The protocol's bounds are inclusive.
	step := 1.0
	if value.CanFloat() {
		step = 0.001
	}
	switch rule {
	case "min", "gte":
		spanfuzzRequire(spanfuzzRange, size, parameter+"..")
	case "max", "lte":
		spanfuzzRequire(spanfuzzRange, size, ".."+parameter)
	case "gt":
		spanfuzzRequire(spanfuzzRange, size, strconv.FormatFloat(bound+step, 'f', -1, 64)+"..")
	case "lt":
		spanfuzzRequire(spanfuzzRange, size, ".."+strconv.FormatFloat(bound-step, 'f', -1, 64))
	case "len", "eq":
		spanfuzzRequire(spanfuzzRange, size, parameter+".."+parameter)
	}
}

// spanfuzzSize is empty unless the value is a number or has a length.
func spanfuzzSize(value reflect.Value) string {
	switch {
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10)
	case value.CanFloat():
		return fmt.Sprint(value.Float())
	case value.Kind() == reflect.String:
		return strconv.Itoa(utf8.RuneCountInString(value.String()))
	case value.Kind() == reflect.Slice:
		return strconv.Itoa(value.Len())
	}
	return ""
}

func spanfuzzForm(rule, parameter string, value reflect.Value) {
	text, quoted := spanfuzzSize(value), regexp.QuoteMeta(parameter)
	if value.Kind() == reflect.String {
		text = value.String()
	}
	switch rule {
	case "eq", "oneof":
		spanfuzzRequire(spanfuzzPattern, text, "^("+strings.Join(strings.Fields(quoted), "|")+")$")
	case "startswith":
		spanfuzzRequire(spanfuzzExample, text, parameter+text)
	case "endswith", "contains", "containsany":
		spanfuzzRequire(spanfuzzExample, text, text+parameter)
	case "uppercase":
		spanfuzzRequire(spanfuzzExample, text, strings.ToUpper(text))
	case "lowercase":
		spanfuzzRequire(spanfuzzExample, text, strings.ToLower(text))
	default:
		if example := spanfuzzExamples[rule]; example != "" {
			spanfuzzRequire(spanfuzzExample, text, example)
		}
	}
}
