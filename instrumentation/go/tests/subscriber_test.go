// A running fixture, and a fuzzer's end of its link.

package tests

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sort"
	"strings"
	"testing"
	"time"
)

const (
	prefix   = 0x1111111111111111
	flagMore = 1
	// No test waits this long, unless it fails.
	patience = time.Minute
)

type service struct {
	t      *testing.T
	url    string
	agent  string
	client *http.Client
	socket net.Conn
	frames *bufio.Reader
	flags  int // of the tags that are sent
	description
	keys    map[uint64]string
	serial  uint64
	reports []*report // read, and not yet asked for
}

// A description is what Describe has brought. Lists are joined by spaces.
type description struct {
	constants              map[string]string
	enums, implicit, total []string
	routes                 []string
	records                []string
	gaps                   []string
}

type report struct {
	serial, call, span               uint64
	flags, status                    uint64
	edges                            map[string]int
	calls                            []call
	logs, panics                     []string
	comparisons, payloads            []string
	libraryComparisons, requirements []string
	foundRows                        []uint64
	body                             string
	// order names the function of each edge, in order of first hit.
	order, logStacks []string
	site             *errorSite
}

type errorSite struct {
	status, edgesBefore uint64
	stack               string
}

type call struct {
	id, ack, status    uint64
	operation, failure string
}

func start(t *testing.T, binary string, environment ...string) *service {
	t.Helper()
	command := exec.Command(binary)
	command.Env = append(append(os.Environ(), "SPANFUZZ_LISTEN=127.0.0.1:0"), environment...)
	pipe, _ := command.StdoutPipe()
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	output, rest := bufio.NewReader(pipe), make(chan string)
	lastWord := func() string {
		line, _ := output.ReadString('\n')
		return strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:])
	}
	s := &service{t: t, agent: lastWord(), url: lastWord(), client: &http.Client{Timeout: patience}}
	go func() {
		text, _ := io.ReadAll(output)
		rest <- string(text)
	}()
	t.Cleanup(func() {
		command.Process.Kill()
		if text := <-rest; strings.Contains(text, "DATA RACE") {
			t.Error(text)
		}
		command.Wait()
	})
	s.subscribe(patience)
	return s
}

func (s *service) subscribe(linger time.Duration) {
	socket, err := net.Dial("tcp", s.agent)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { socket.Close() })
	socket.SetDeadline(time.Now().Add(patience))
	body := binary.AppendUvarint(append(binary.BigEndian.AppendUint64([]byte{1}, prefix), 0), uint64(linger.Milliseconds()))
	socket.Write(append(binary.BigEndian.AppendUint32([]byte("SPANFUZZ 1\n"), uint32(len(body))), body...))
	s.frames, s.keys = bufio.NewReader(socket), map[uint64]string{}
	s.socket, s.description = socket, description{constants: map[string]string{}}
	s.frames.ReadString('\n')
	s.readFrame()
}

// ask sends a frame, and reads all that it brings.
func (s *service) ask(frame ...byte) {
	s.socket.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	s.sync()
}

// health returns the gaps since it was last called.
func (s *service) health() string {
	s.ask(3, 8)
	return strings.Join(s.gaps, "\n")
}

func (s *service) sync() {
	s.socket.Write([]byte{0, 0, 0, 2, 2, 0})
	for s.readFrame() != 0x85 {
	}
}

// nextTag is the baggage of a new trace.
func (s *service) nextTag() string {
	s.serial++
	return fmt.Sprintf("%s%02x", strings.TrimSuffix(baggage(prefix, s.serial), "00"), s.flags)
}

func baggage(prefix, serial uint64) string {
	return fmt.Sprintf("user=ada,spanfuzz=%016x%016x-%016x-00", prefix, serial, 1)
}

// get returns an empty body if the request fails.
func (s *service) get(path, baggage string) (body string, acks []string) {
	request, _ := http.NewRequest("GET", s.url+path, nil)
	request.Header.Set("Baggage", baggage)
	// A fresh connection, or the client would retry a request whose handler panics.
	request.Close = true
	response, err := s.client.Do(request)
	if err != nil {
		return "", nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text), response.Header.Values("Spanfuzz-Ack")
}

// send returns the first report of a tagged request.
func (s *service) send(path string) *report {
	s.t.Helper()
	body, acks := s.get(path, s.nextTag())
	r := s.next(s.serial, 1)
	r.body = body
	if len(acks) > 1 || body != "" && len(acks) == 0 || len(acks) == 1 && acks[0] != fmt.Sprintf("%016x", r.span) {
		s.t.Errorf("%s: span %x was acknowledged as %q", path, r.span, acks)
	}
	return r
}

// trace is send, with any late report merged in.
func (s *service) trace(path string) *report {
	s.t.Helper()
	return s.settle(s.send(path))
}

func (s *service) settle(r *report) *report {
	if r.flags == flagMore {
		late := s.next(r.serial, r.call)
		for key, hits := range late.edges {
			r.edges[key] = min(r.edges[key]+hits, 255)
		}
		r.calls, r.logs = append(r.calls, late.calls...), append(r.logs, late.logs...)
		r.panics = append(r.panics, late.panics...)
		r.comparisons, r.payloads = append(r.comparisons, late.comparisons...), append(r.payloads, late.payloads...)
	}
	return r
}

func (s *service) next(serial, call uint64) *report {
	for {
		for i, r := range s.reports {
			if r.serial == serial && r.call == call {
				s.reports = append(s.reports[:i], s.reports[i+1:]...)
				return r
			}
		}
		s.readFrame()
	}
}

type fields struct{ *bytes.Buffer }

func (f fields) id() uint64   { return binary.BigEndian.Uint64(f.Next(8)) }
func (f fields) u8() uint64   { return uint64(f.Next(1)[0]) }
func (f fields) text() string { return string(f.Next(int(f.uint()))) }

func (f fields) uint() uint64 {
	value, _ := binary.ReadUvarint(f)
	return value
}

func (f fields) texts() string {
	texts := make([]string, f.uint())
	for i := range texts {
		texts[i] = f.text()
	}
	return strings.Join(texts, " ")
}

func (s *service) readKeys(f fields) (keys []string) {
	for n := f.uint(); n > 0; n-- {
		keys = append(keys, s.keys[f.uint()])
	}
	return keys
}

func (s *service) readFrame() (kind uint64) {
	var length uint32
	f := fields{&bytes.Buffer{}}
	if err := binary.Read(s.frames, binary.BigEndian, &length); err != nil {
		s.t.Fatal("the link ended: ", err)
	}
	io.CopyN(f, s.frames, int64(length))
	switch kind = f.u8(); kind {
	case 0x83:
		for n := f.uint(); n > 0; n-- {
			index := f.uint()
			s.keys[index] = fmt.Sprintf("%s %s %d:%d#%d", f.text(), f.text(), f.uint(), f.uint(), f.uint())
		}
		s.implicit = append(s.implicit, s.readKeys(f)...)
	case 0x84:
		s.reports = append(s.reports, s.readReport(f))
	case 0x86:
		for n := f.uint(); n > 0; n-- {
			file := f.text()
			s.constants[file] += f.texts() + " | " + f.texts()
		}
	case 0x87:
		for n := f.uint(); n > 0; n-- {
			s.enums = append(s.enums, f.text()+": "+f.texts())
		}
	case 0x89:
		for n := f.uint(); n > 0; n-- {
			s.records = append(s.records, f.text()+": "+f.texts()+": "+f.texts())
		}
	case 0x8b:
		for n := f.uint(); n > 0; n-- {
			_, operation, _, _ := f.text(), f.text(), f.texts(), f.text()
			s.routes = append(s.routes, operation)
		}
	case 0x8a:
		s.gaps = nil
		for n := f.uint(); n > 0; n-- {
			kind, name, count, advice := f.u8(), f.text(), f.uint(), f.text()
			if kind != 1 || count > 0 {
				s.gaps = append(s.gaps, fmt.Sprintf("%d %s: %s", kind, name, advice))
			}
		}
	case 0x88:
		s.total = append(s.total, s.readKeys(f)...)
	}
	return kind
}

func (s *service) readReport(f fields) *report {
	r := &report{serial: f.id(), call: f.id(), span: f.id(), flags: f.u8(), status: f.uint(), edges: map[string]int{}}
	for f.Len() > 0 {
		section, _ := f.u8(), f.uint()
		for n := f.uint(); n > 0; n-- {
			switch section {
			case 1:
				key := s.keys[f.uint()]
				if key == "" || r.edges[key] != 0 {
					s.t.Fatalf("an edge has no key, or shares %q", key)
				}
				r.edges[key] = int(f.u8())
				r.order = append(r.order, strings.Fields(key)[1])
			case 2:
				r.calls = append(r.calls, call{id: f.id(), ack: f.id(), operation: f.text() + " " + f.text(), status: f.uint(), failure: f.text()})
			case 3:
				r.logs = append(r.logs, fmt.Sprintf("%d %s %s:%d", f.u8(), f.text(), f.text(), f.uint()))
			case 4:
				r.panics = append(r.panics, f.text()+"\n"+f.text())
			case 5:
				list := &r.comparisons
				if f.uint()>>32 != 0 {
					list = &r.libraryComparisons
				}
				*list = append(*list, fmt.Sprintf("%d %s %s", f.u8(), f.text(), f.text()))
			case 6:
				r.payloads = append(r.payloads, fmt.Sprintf("%x %d %s %s <%s> %s <%s> %s",
					f.id(), f.u8(), f.text(), f.text(), f.text(), f.text(), f.text(), f.text()))
			case 7:
				r.site = &errorSite{f.uint(), f.uint(), f.text()}
			case 9:
				r.logStacks = append(r.logStacks, f.text())
			case 10:
				r.requirements = append(r.requirements, fmt.Sprintf("%d %s %s", f.u8(), f.text(), f.text()))
			case 11:
				r.foundRows = append(r.foundRows, f.id())
			}
		}
	}
	return r
}

func (r *report) edgeList() string {
	var lines []string
	for key, hits := range r.edges {
		lines = append(lines, fmt.Sprintf("%s ×%d", key, hits))
	}
	sort.Strings(lines)
	return strings.Join(lines, "\n")
}

func (r *report) ran(function string) bool { return strings.Contains(r.edgeList(), " "+function+" ") }
