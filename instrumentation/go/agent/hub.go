// The agent's listener, and who has subscribed to which prefix.

package agent

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxLinks = 256
	// Past maxLinks, so many dialers at a time are told why. The rest are only disconnected.
	maxRefusals   = 16
	subscribeTime = 5 * time.Second
	refusalTime   = time.Second
)

type hub struct {
	service, token string
	build          func() string
	identity       *tls.Config
	program        program
	total          edgeTotal
	expected       expectations

	connections, refusals atomic.Int32
	// Requests read the map without a lock; changes replace it, under mu.
	mu       sync.Mutex
	byPrefix atomic.Pointer[map[uint64]*link]
}

func (h *hub) subscribers() map[uint64]*link {
	if links := h.byPrefix.Load(); links != nil {
		return *links
	}
	return nil
}

func (h *hub) change(edit func(map[uint64]*link)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	links := map[uint64]*link{}
	maps.Copy(links, h.subscribers())
	edit(links)
	h.byPrefix.Store(&links)
}

func (h *hub) accept(listener net.Listener) {
	for {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // Out of descriptors, most likely.
		case admit(&h.connections, maxLinks):
			go func() {
				defer socket.Close()
				defer h.connections.Add(-1)
				if secured, ok := h.secure(socket, time.Now().Add(subscribeTime)); ok {
					h.converse(secured)
				}
			}()
		case admit(&h.refusals, maxRefusals):
			go func() {
				defer socket.Close()
				defer h.refusals.Add(-1)
				if secured, ok := h.secure(socket, time.Now().Add(refusalTime)); ok {
					refuse(secured, appendRefusal([]byte(preamble), refusedCrowd, "too many subscribers"))
				}
			}()
		default:
			socket.Close()
		}
	}
}

// admit takes one of a limited number of places.
func admit(taken *atomic.Int32, limit int32) bool {
	if taken.Add(1) > limit {
		taken.Add(-1)
		return false
	}
	return true
}

// converse serves one link, until either side has had enough.
func (h *hub) converse(socket net.Conn) {
	var buffer [maxFuzzerFrame]byte
	reader := bufio.NewReader(socket)
	wanted, err := handshake(socket, reader, &buffer)
	if err != nil {
		return
	}
	if h.token == "" {
		if why := checkPeer(socket); why != "" {
			refuse(socket, appendRefusal(nil, refusedPeer, why))
			return
		}
	} else if !sameToken(h.token, wanted.token) {
		refuse(socket, appendRefusal(nil, refusedToken, "wrong token"))
		return
	}
	socket.SetDeadline(time.Time{})

	l := newLink(h.program, h.service, h.build(), wanted.linger)
	defer l.stop()
	defer h.expected.forget(l)
	h.change(func(links map[uint64]*link) { links[wanted.prefix] = l })
	defer h.change(func(links map[uint64]*link) {
		if links[wanted.prefix] == l {
			delete(links, wanted.prefix)
		}
	})
	go l.deliver(socket)

	for {
		kind, body, err := readFrame(reader, &buffer)
		if err != nil || !h.obey(l, wanted.prefix, kind, body) {
			return
		}
	}
}

// obey returns false if the link must close.
func (h *hub) obey(l *link, prefix uint64, kind byte, body []byte) bool {
	switch kind {
	case frameSync:
		serial, _, err := parseUint(body)
		return err == nil && l.answerSync(serial)
	case frameDescribe:
		if len(body) == 0 {
			return false
		}
		l.describe(body[0], &h.total)
		return body[0]&describeHealth == 0 || l.answer(l.health())
	case frameExpect:
		digest, t, err := parseExpect(body, prefix)
		if err != nil {
			return false
		}
		h.expected.add(expectation{digest, t, l, time.Now()})
	}
	return true
}

func handshake(w io.Writer, r *bufio.Reader, buffer *[maxFuzzerFrame]byte) (subscription, error) {
	if _, err := io.WriteString(w, preamble); err != nil {
		return subscription{}, err
	}
	for _, expected := range []byte(preamble) {
		if got, err := r.ReadByte(); err != nil || got != expected {
			return subscription{}, errBadFrame
		}
	}
	kind, body, err := readFrame(r, buffer)
	if err != nil || kind != frameSubscribe {
		return subscription{}, errBadFrame
	}
	return parseSubscribe(body)
}

// refuse reads on for a moment, because closing over unread bytes resets the connection, and the
// dialer might never see the reason.
func refuse(socket net.Conn, refusal []byte) {
	socket.SetDeadline(time.Now().Add(refusalTime))
	socket.Write(refusal)
	if half, ok := socket.(interface{ CloseWrite() error }); ok {
		half.CloseWrite()
	}
	io.CopyN(io.Discard, socket, 2*maxFuzzerFrame)
}

// sameToken takes a time that depends only on the length of the offer. crypto/subtle is not among
// net/http's imports.
func sameToken(secret, offer string) bool {
	difference := len(secret) ^ len(offer)
	for i := 0; i < len(offer); i++ {
		difference |= int(offer[i] ^ secret[i%len(secret)])
	}
	return difference == 0
}

// flush gives the links a moment to deliver what they hold, as the process ends.
func (h *hub) flush() {
	deadline := time.Now().Add(time.Second)
	for _, l := range h.subscribers() {
		for l.busy() && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
	}
}
