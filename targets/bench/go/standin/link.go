// The least of the agent protocol that a campaign needs: Hello, Keys, Report and Synced.

package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

const (
	preamble = "SPANFUZZ 1\n"

	frameSubscribe = 0x01
	frameSync      = 0x02
	frameHello     = 0x81
	frameKeys      = 0x83
	frameReport    = 0x84
	frameSynced    = 0x85
	sectionEdges   = 1

	maxFrame     = 4096
	keysInFrame  = 10_000
	edgesInFile  = 500
	reportsDelay = time.Millisecond
)

type link struct {
	mutex sync.Mutex
	out   *bufio.Writer
}

func (s *standin) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go s.serve(conn)
	}
}

func (s *standin) serve(conn net.Conn) {
	defer conn.Close()
	io.WriteString(conn, preamble)
	in, l := bufio.NewReader(conn), &link{out: bufio.NewWriterSize(conn, 64<<10)}
	in.Discard(len(preamble))
	for {
		var length uint32
		if binary.Read(in, binary.BigEndian, &length) != nil || length == 0 || length > maxFrame {
			return
		}
		frame := make([]byte, length)
		if _, err := io.ReadFull(in, frame); err != nil {
			return
		}
		switch {
		case frame[0] == frameSubscribe && length > 8:
			s.mutex.Lock()
			s.links[binary.BigEndian.Uint64(frame[1:])] = l
			l.send(frameHello, appendInts(appendText(appendText(nil, "standin"), "go"), s.edges))
			l.sendKeys(s.edges)
			s.mutex.Unlock()
		case frame[0] == frameSync:
			l.send(frameSynced, appendInts(frame[1:], 0, s.edges, 0))
		}
		l.flush()
	}
}

func (l *link) sendKeys(edges int) {
	for first := 0; first < edges; first += keysInFrame {
		count := min(keysInFrame, edges-first)
		body := appendInts(nil, count)
		for index := first; index < first+count; index++ {
			body = appendText(appendInts(body, index), fmt.Sprintf("file%d.go", index/edgesInFile))
			body = appendInts(appendText(body, "function"), 1+index%edgesInFile, 0, 0)
		}
		l.send(frameKeys, body)
	}
}

func (l *link) report(serial, call, span uint64, edges []int) {
	section := appendInts(nil, len(edges))
	for _, edge := range edges {
		section = append(appendInts(section, edge), 1)
	}
	var body []byte
	for _, id := range []uint64{serial, call, span} {
		body = binary.BigEndian.AppendUint64(body, id)
	}
	const flags, status = 0, 200
	l.send(frameReport, append(appendInts(body, flags, status, sectionEdges, len(section)), section...))
}

func (l *link) send(kind byte, body []byte) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.out.Buffered() == 0 {
		time.AfterFunc(reportsDelay, l.flush)
	}
	l.out.Write(append(binary.BigEndian.AppendUint32(nil, uint32(1+len(body))), kind))
	l.out.Write(body)
}

func (l *link) flush() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.out.Flush()
}

func appendInts(b []byte, values ...int) []byte {
	for _, value := range values {
		b = binary.AppendUvarint(b, uint64(value))
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(appendInts(b, len(text)), text...)
}
