// The tag: the `spanfuzz` member of a baggage header.

package agent

import "strings"

type tag struct {
	prefix, serial, call uint64
	flags                uint8
}

const (
	asksComparisons = 0x01
	asksPayloads    = 0x02

	memberName = "spanfuzz"
	hexDigits  = "0123456789abcdef"
)

// findTag reads the first `spanfuzz` member of these headers. It does not allocate. The zero tag,
// whose call is 0, stands for none.
func findTag(baggage []string) tag {
	for _, rest := range baggage {
		for rest != "" {
			var member string
			member, rest, _ = strings.Cut(rest, ",")
			if value, ok := tagValue(member); ok {
				return parseTag(value)
			}
		}
	}
	return tag{}
}

// tagValue allows the spaces and the `;properties` that W3C baggage allows.
func tagValue(member string) (string, bool) {
	name, value, _ := strings.Cut(member, "=")
	value, _, _ = strings.Cut(value, ";")
	return strings.TrimSpace(value), strings.TrimSpace(name) == memberName
}

func parseTag(value string) tag {
	if len(value) != 32+1+16+1+2 || value[32] != '-' || value[49] != '-' {
		return tag{}
	}
	prefix, ok1 := parseHex(value[:16])
	serial, ok2 := parseHex(value[16:32])
	call, ok3 := parseHex(value[33:49])
	flags, ok4 := parseHex(value[50:])
	if !ok1 || !ok2 || !ok3 || !ok4 || call == 0 {
		return tag{}
	}
	return tag{prefix, serial, call, uint8(flags)}
}

// parseAck returns 0 for anything but a span's ID.
func parseAck(digits string) uint64 {
	if id, ok := parseHex(digits); ok && len(digits) == 16 {
		return id
	}
	return 0
}

// baggageWith joins the other members of these headers with the tag.
func (t tag) baggageWith(baggage []string) string {
	joined := make([]byte, 0, 128)
	for _, header := range baggage {
		for _, member := range strings.Split(header, ",") {
			member = strings.TrimSpace(member)
			if _, ours := tagValue(member); !ours && member != "" {
				joined = append(append(joined, member...), ',')
			}
		}
	}
	joined = t.appendIDs(append(joined, memberName+"="...))
	return string(append(joined, '-', hexDigits[t.flags>>4], hexDigits[t.flags&15]))
}

func (t tag) traceparent() string {
	return string(append(t.appendIDs(append(make([]byte, 0, 55), "00-"...)), "-00"...))
}

func (t tag) appendIDs(b []byte) []byte {
	return appendHex(append(appendHex(appendHex(b, t.prefix), t.serial), '-'), t.call)
}

func appendHex(b []byte, value uint64) []byte {
	for shift := 60; shift >= 0; shift -= 4 {
		b = append(b, hexDigits[value>>shift&15])
	}
	return b
}

func parseHex(digits string) (value uint64, ok bool) {
	for _, digit := range []byte(digits) {
		switch lower := digit | 0x20; {
		case '0' <= digit && digit <= '9':
			value = value<<4 | uint64(digit-'0')
		case 'a' <= lower && lower <= 'f':
			value = value<<4 | uint64(lower-'a'+10)
		default:
			return 0, false
		}
	}
	return value, true
}
