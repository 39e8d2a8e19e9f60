// The frames of the link, byte by byte. Writers append to a buffer, and allocate nothing else.
// Numbers are coded by hand, as encoding/binary is not among the imports of every net/http.

package agent

import (
	"errors"
	"io"
	"slices"
	"time"
)

const preamble = "SPANFUZZ 1\n"

const (
	frameSubscribe = 0x01
	frameSync      = 0x02
	frameDescribe  = 0x03
	frameExpect    = 0x04
	frameHello     = 0x81
	frameRefusal   = 0x82
	frameKeys      = 0x83
	frameReport    = 0x84
	frameSynced    = 0x85
	frameTotal     = 0x88
	frameHealth    = 0x8a

	sectionEdges        = 1
	sectionCalls        = 2
	sectionLogs         = 3
	sectionPanics       = 4
	sectionComparisons  = 5
	sectionPayloads     = 6
	sectionErrorSite    = 7
	sectionLogStacks    = 9
	sectionRequirements = 10
	sectionFoundRows    = 11

	flagMore = 0x01
	flagLate = 0x02

	refusedToken = 1
	refusedCrowd = 2
	refusedPeer  = 3

	maxFuzzerFrame = 4096
	maxUintSize    = 10
	maxLinger      = time.Minute
)

var errBadFrame = errors.New("malformed frame")

type subscription struct {
	prefix uint64
	token  string
	linger time.Duration
}

type report struct {
	serial, call, spanID uint64
	flags                uint8
	status               int
	hits                 []hit
	effects
}

// effects is what a span did besides running edges.
type effects struct {
	calls        []callRecord
	logs         []logRecord
	panics       []panicRecord
	comparisons  comparisonSet
	payloads     []payloadRecord
	errorSites   []errorSiteRecord // at most one
	requirements []requirement
	foundRows    []uint64 // the digests of queries
}

type callRecord struct {
	call, ack           uint64
	protocol, operation string
	status              int
	failure             string
}

type logRecord struct {
	level         uint8
	message, file string
	line          int
	stack         string
}

type errorSiteRecord struct {
	status, edgesBefore int
	stack               string
}

type panicRecord struct {
	message, stack string
	// handled marks a panic that looks like control flow. It is reported only if the request fails.
	handled bool
}

// readFrame returns a body that holds until the buffer's next use.
func readFrame(r io.Reader, buffer *[maxFuzzerFrame]byte) (kind byte, body []byte, err error) {
	if _, err := io.ReadFull(r, buffer[:4]); err != nil {
		return 0, nil, err
	}
	length := bigEndian(buffer[:4])
	if length == 0 || length > maxFuzzerFrame {
		return 0, nil, errBadFrame
	}
	if _, err := io.ReadFull(r, buffer[:length]); err != nil {
		return 0, nil, err
	}
	return buffer[0], buffer[1:length], nil
}

func parseSubscribe(body []byte) (subscription, error) {
	if len(body) < 8 {
		return subscription{}, errBadFrame
	}
	length, rest, err := parseUint(body[8:])
	if err != nil || length > uint64(len(rest)) {
		return subscription{}, errBadFrame
	}
	milliseconds, _, err := parseUint(rest[length:])
	linger := time.Duration(min(milliseconds, uint64(maxLinger.Milliseconds()))) * time.Millisecond
	return subscription{bigEndian(body[:8]), string(rest[:length]), linger}, err
}

func parseExpect(body []byte, prefix uint64) (digest uint64, t tag, err error) {
	if len(body) < 8+8+1 {
		return 0, tag{}, errBadFrame
	}
	return bigEndian(body[:8]), tag{prefix, bigEndian(body[8:16]), 1, body[16]}, nil
}

func parseUint(body []byte) (value uint64, rest []byte, err error) {
	for i, b := range body {
		if i == maxUintSize-1 && b > 1 {
			break
		}
		if value |= uint64(b&0x7f) << (7 * i); b < 0x80 {
			return value, body[i+1:], nil
		}
	}
	return 0, nil, errBadFrame
}

func bigEndian[T string | []byte](digits T) (value uint64) {
	for i := 0; i < len(digits); i++ {
		value = value<<8 | uint64(digits[i])
	}
	return value
}

func appendHello(b []byte, service string, edges uint32, build string) []byte {
	frame := appendText(appendText(beginFrame(b, frameHello), service), "go")
	return endFrame(appendText(appendUint(frame, edges), build), len(b))
}

func appendRefusal(b []byte, code byte, message string) []byte {
	return endFrame(appendText(append(beginFrame(b, frameRefusal), code), message), len(b))
}

func appendSynced(b []byte, serial, dropped uint64, edges, skipped uint32) []byte {
	frame := appendUint(appendUint(beginFrame(b, frameSynced), serial), dropped)
	return endFrame(appendUint(appendUint(frame, edges), skipped), len(b))
}

func appendKeys(b []byte, keys []key) []byte {
	frame := appendUint(beginFrame(b, frameKeys), len(keys))
	var implicit []hit
	for _, k := range keys {
		frame = appendText(appendText(appendUint(frame, k.index), k.file), k.function)
		frame = appendUint(appendUint(appendUint(frame, k.line), k.column), k.ordinal)
		if k.implicit {
			implicit = append(implicit, hit{index: k.index})
		}
	}
	if len(implicit) > 0 {
		frame = appendIndices(frame, implicit)
	}
	return endFrame(frame, len(b))
}

func appendTotal(b []byte, edges []hit) []byte {
	return endFrame(appendIndices(beginFrame(b, frameTotal), edges), len(b))
}

func appendHealth(b []byte, gaps []gap) []byte {
	frame := appendUint(beginFrame(b, frameHealth), len(gaps))
	for _, g := range gaps {
		frame = appendText(appendUint(appendText(append(frame, g.kind), g.name), g.count), g.advice)
	}
	return endFrame(frame, len(b))
}

func appendIndices(b []byte, edges []hit) []byte {
	b = appendUint(b, len(edges))
	for _, edge := range edges {
		b = appendUint(b, edge.index)
	}
	return b
}

func appendReport(b []byte, r *report) []byte {
	frame := appendID(appendID(appendID(beginFrame(b, frameReport), r.serial), r.call), r.spanID)
	frame = appendUint(append(frame, r.flags), r.status)
	frame = appendSection(frame, sectionEdges, r.hits, func(b []byte, h hit) []byte {
		return append(appendUint(b, h.index), byte(h.count))
	})
	frame = appendSection(frame, sectionCalls, r.calls, func(b []byte, c callRecord) []byte {
		b = appendText(appendText(appendID(appendID(b, c.call), c.ack), c.protocol), c.operation)
		return appendText(appendUint(b, c.status), c.failure)
	})
	frame = appendSection(frame, sectionLogs, r.logs, func(b []byte, l logRecord) []byte {
		return appendUint(appendText(appendText(append(b, l.level), l.message), l.file), l.line)
	})
	frame = appendSection(frame, sectionPanics, r.panics, func(b []byte, p panicRecord) []byte {
		return appendText(appendText(b, p.message), p.stack)
	})
	frame = appendSection(frame, sectionComparisons, r.comparisons.list, func(b []byte, c comparison) []byte {
		kind, left, right := c.spelt()
		return appendText(appendText(append(appendUint(b, c.wireSite()), kind), left), right)
	})
	frame = appendSection(frame, sectionPayloads, r.payloads, appendPayload)
	frame = appendSection(frame, sectionErrorSite, r.errorSites, func(b []byte, e errorSiteRecord) []byte {
		return appendText(appendUint(appendUint(b, e.status), e.edgesBefore), e.stack)
	})
	if slices.ContainsFunc(r.logs, func(l logRecord) bool { return l.stack != "" }) {
		frame = appendSection(frame, sectionLogStacks, r.logs, func(b []byte, l logRecord) []byte {
			return appendText(b, l.stack)
		})
	}
	frame = appendSection(frame, sectionRequirements, r.requirements, func(b []byte, e requirement) []byte {
		return appendText(appendText(append(b, e.kind), e.value), e.expected)
	})
	frame = appendSection(frame, sectionFoundRows, r.foundRows, appendID)
	return endFrame(frame, len(b))
}

func appendPayload(b []byte, p payloadRecord) []byte {
	var served byte
	if p.served {
		served = 1
	}
	b = appendText(appendText(append(appendID(b, p.call), served), p.protocol), p.operation)
	for _, c := range [...]content{p.request, p.response} {
		b = append(appendUint(appendText(b, c.mediaType), len(c.data)), c.data...)
	}
	return b
}

func appendSection[T any](b []byte, kind byte, items []T, appendItem func([]byte, T) []byte) []byte {
	if len(items) == 0 {
		return b
	}
	content := len(b) + 1
	b = appendUint(append(b, kind), len(items))
	for _, item := range items {
		b = appendItem(b, item)
	}
	var length [maxUintSize]byte
	return slices.Insert(b, content, appendUint(length[:0], len(b)-content)...)
}

func beginFrame(b []byte, kind byte) []byte { return append(b, 0, 0, 0, 0, kind) }

func endFrame(b []byte, begin int) []byte {
	appendUint32(b[:begin], uint32(len(b)-begin-4))
	return b
}

func appendUint32(b []byte, value uint32) []byte {
	return append(b, byte(value>>24), byte(value>>16), byte(value>>8), byte(value))
}

func appendID(b []byte, id uint64) []byte {
	return appendUint32(appendUint32(b, uint32(id>>32)), uint32(id))
}

func appendUint[T int | uint32 | uint64](b []byte, value T) []byte {
	rest := uint64(value)
	for ; rest >= 0x80; rest >>= 7 {
		b = append(b, byte(rest)|0x80)
	}
	return append(b, byte(rest))
}

func appendText(b []byte, text string) []byte { return append(appendUint(b, len(text)), text...) }
