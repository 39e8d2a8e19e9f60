package graft

// A patch replaces each occurrence of a piece of text in a file. In that text, … matches anything on
// the line; in the replacement, $0 stands for the match. No patch adds a line, so line numbers stay true.
type patch struct{ file, find, replace string }

// A host is a package that takes in part of the agent.
type host struct {
	patches []patch
	files   []string // from hosts/
	// A library may change under us. It is then built without its hook, and counted as skipped.
	library bool
}

var hosts = map[string]host{
	"runtime": {
		files: []string{"runtime.go", "runtime_edges.go", "runtime_compare.go"},
		patches: []patch{
			// Assembly knows the offsets of the first fields, so ours go in the middle.
			{"runtime2.go", "// profiler labels", "; spanfuzzCell, spanfuzzTask *spanfuzzCell $0"},
			{"proc.go", "newg.startpc = fn.fn", "$0; spanfuzzInherit(newg, callergp, callerpc, parked)"},
			{"proc.go", "func goexit1() {", "$0 spanfuzzGoexit();"},
			{"proc.go", "gp.labels = nil", "$0; gp.spanfuzzCell = nil"},
			{"proc.go", "fn := main_main", "spanfuzzStart(); $0"},
			{"proc.go", "func os_beforeExit(exitCode int) {", "$0 spanfuzzDying(nil);"},
			{"panic.go", "p.recovered = true", "$0; spanfuzzRecovered(p.arg)"},
			{"panic.go", "preprintpanics(&p)", "spanfuzzDying(p.arg); $0"},
			{"time.go", "func stopTimer(t *timeTimer) bool {", "$0 spanfuzzStopTimer(t.arg);"},
		},
	},
	"time": {
		files: []string{"time.go"},
		patches: []patch{{
			"sleep.go", "func AfterFunc(d Duration, f func()) *Timer {",
			"$0 if bound := spanfuzzBindTimer(int64(d), f); bound != nil " +
				"{ return newTimer(when(d), 0, spanfuzzFire, bound, nil) };",
		}},
	},
	agentHost: {
		files: []string{"http.go"},
		patches: []patch{
			{"server.go", "type response struct {", "$0 spanfuzzAck uint64;"},
			{"server.go", "setHeader.Write(w.conn.bufw)", "$0; w.spanfuzzWriteAck()"},
			{
				"server.go", "func (sh serverHandler) ServeHTTP(rw ResponseWriter, req *Request) {",
				"$0 if span := spanfuzz_ServeTagged(req); span != nil " +
					"{ spanfuzzAcknowledge(rw, span.id); defer spanfuzzFinish(span, rw) };",
			},
			{"roundtrip.go", "return t.roundTrip(req)", "return spanfuzz_CallTagged(req, t.roundTrip)"},
		},
	},
	"golang.org/x/net/http2/h2c": {
		library: true,
		patches: []patch{{"h2c.go", " s.Handler,", " http.SpanfuzzHandler(s.Handler),"}},
	},
	"log": {
		files:   []string{"logger.go"},
		patches: []patch{{"log.go", "appendOutput(*buf)", "spanfuzzAppended(*buf, appendOutput)"}},
	},
	"log/slog": {
		files: []string{"logger.go"},
		patches: []patch{{
			"logger.go", "r := NewRecord(time.Now(), level, msg, pc)",
			"spanfuzzLeveled(level >= LevelError, false, msg); $0",
		}},
	},
	"go.uber.org/zap/zapcore": {
		library: true,
		files:   []string{"logger.go"},
		patches: []patch{{
			"entry.go", "ce.dirty = true",
			"$0; spanfuzzLeveled(ce.Level >= ErrorLevel, ce.Level >= PanicLevel, ce.Message)",
		}},
	},
	"github.com/rs/zerolog": {
		library: true,
		files:   []string{"logger.go"},
		patches: []patch{{
			"event.go", "func (e *Event) msg(msg string) {",
			"$0 if e.level >= ErrorLevel && e.level <= PanicLevel && spanfuzzRecording() " +
				"{ spanfuzzLeveled(true, e.level > ErrorLevel, spanfuzzMessageOr(msg, e.buf)) };",
		}},
	},
	"github.com/sirupsen/logrus": {
		library: true,
		files:   []string{"logger.go"},
		patches: []patch{{
			"entry.go", ") log(level Level,…msg string) {",
			"$0 spanfuzzLeveled(level <= ErrorLevel, level <= FatalLevel, msg);",
		}},
	},
}
