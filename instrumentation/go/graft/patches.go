package graft

// A patch replaces each occurrence of a piece of text in a file. In that text, … matches anything on
// the line; in the replacement, $0 stands for the match. No patch adds a line, so line numbers stay true.
type patch struct{ file, find, replace string }

// A host is a package that takes in part of the agent.
type host struct {
	patches []patch
	older   []patch  // for code that newer versions have dropped
	files   []string // from hosts/
	// A library may change under us. It is then built without its hook, and counted as skipped.
	library bool
}

const (
	anyFile          = "source"
	pgxBatched       = "defer br.conn.spanfuzzBatched(br.ctx, br.b, br.qqIdx, &br.qqIdx, &br.err);"
	looksUpParameter = `$0 spanfuzzRequire(spanfuzzParameter, "", key);`
)

// reportingParser makes a function that parses its parameter `s` report each failure, with a text that it accepts.
func reportingParser(file, function, result, example string) patch {
	return patch{
		file, "func " + function + " (" + result + ", error) {",
		"func " + function + " (_ " + result + `, spanfuzzErr error) { defer spanfuzzParsed(&spanfuzzErr, s, "` + example + `");`,
	}
}

var hosts = map[string]host{
	"runtime": {
		files: []string{"runtime.go", "runtime_edges.go", "runtime_compare.go", "runtime_channels.go", "runtime_health.go"},
		patches: []patch{
			// Assembly knows the offsets of the first fields, so ours go in the middle.
			{"runtime2.go", "// profiler labels", "; spanfuzz spanfuzzLocal $0"},
			{"proc.go", "newg.startpc = fn.fn", "$0; spanfuzzInherit(newg, callergp, callerpc, parked)"},
			{"proc.go", "func goexit1() {", "$0 spanfuzzGoexit();"},
			{"proc.go", "gp.labels = nil", "$0; gp.spanfuzz = spanfuzzLocal{}"},
			{"proc.go", "fn := main_main", "spanfuzzStart(); $0"},
			{"proc.go", "func os_beforeExit(exitCode int) {", "$0 spanfuzzDying(nil);"},
			{"panic.go", "p.recovered = true", "$0; spanfuzzRecovered(p.arg)"},
			{"panic.go", "preprintpanics(&p)", "spanfuzzDying(p.arg); $0"},
			{"time.go", "func stopTimer(t *timeTimer) bool {", "$0 spanfuzzStopTimer(t.arg);"},

			{"chan.go", "// list of send waiters", "; spanfuzz spanfuzzChannel $0"},
			// A channel now holds pointers of ours, so the collector must scan each one.
			{"chan.go", "c = (*hchan)(mallocgc(hchanSize, nil, true))", "c = new(hchan)"},
			{"chan.go", "case !elem.Pointers():", "case false:"},
			{"chan.go", "c.dataqsiz = uint(size)", "$0; c.spanfuzz.maker = getg().goid"},
			{"chan.go", "typedmemmove(c.elemtype, qp, ep)", "$0; c.spanfuzzStore(c.sendx, getg())"},
			{"select.go", "typedmemmove(c.elemtype, chanbuf(c, c.sendx), cas.elem)", "$0; c.spanfuzzStore(c.sendx, getg())"},
			{"chan.go", "typedmemclr(c.elemtype, qp)", "$0; c.spanfuzzLoad()"},
			{"select.go", "typedmemclr(c.elemtype, qp)", "$0; c.spanfuzzLoad()"},
			{"chan.go", "func send(c *hchan, sg *sudog, …) {", "$0 c.spanfuzzDeliver(c.spanfuzzSend(getg()), sg.g);"},
			{"chan.go", "func recv(c *hchan, sg *sudog, …) {", "$0 c.spanfuzzUnblock(sg.g);"},
			{"chan.go", "func chanrecv(", "func spanfuzzChanrecv("},
			{"select.go", "func selectgo(", "func spanfuzzSelectgo("},
		},
	},
	"time": {
		files: []string{"require.go", "time.go"},
		patches: []patch{
			{
				"sleep.go", "func AfterFunc(d Duration, f func()) *Timer {",
				"$0 if bound := spanfuzzBindTimer(int64(d), f); bound != nil " +
					"{ return newTimer(when(d), 0, spanfuzzFire, bound, nil) };",
			},
			{"format.go", "func parse(layout, value string,", "func spanfuzzParse(layout, value string,"},
			reportingParser("format.go", "ParseDuration(s string)", "Duration", "28s"),
		},
	},
	"regexp": {
		library: true,
		files:   []string{"require.go", "regexp.go"},
		patches: []patch{{"exec.go", "func (re *Regexp) doExecute(", "func (re *Regexp) spanfuzzExecute("}},
	},
	"strconv": {
		library: true,
		files:   []string{"require.go"},
		// Go 1.26 has moved this function to another file.
		patches: []patch{{anyFile, "func syntaxError(fn, str string) *NumError {", `$0 spanfuzzRequire(spanfuzzExample, str, "1");`}},
	},
	"encoding/hex": {
		library: true,
		files:   []string{"require.go"},
		patches: []patch{reportingParser("hex.go", "DecodeString(s string)", "[]byte", "c0ffee01")},
	},
	"encoding/base64": {
		library: true,
		files:   []string{"require.go"},
		patches: []patch{reportingParser("base64.go", "(enc *Encoding) DecodeString(s string)", "[]byte", "c2FtcGxl")},
	},
	"net/url": {
		library: true,
		files:   []string{"require.go"},
		patches: []patch{
			{"url.go", "func (v Values) Get(key string) string {", looksUpParameter},
			{"url.go", "func (v Values) Has(key string) bool {", looksUpParameter},
		},
	},
	"github.com/google/uuid": {
		library: true,
		files:   []string{"require.go"},
		patches: []patch{reportingParser("uuid.go", "Parse(s string)", "UUID", "3f2b8c1e-7d4a-4e69-9b05-6a1c2d3e4f50")},
	},
	"github.com/go-playground/validator/v10": {
		library: true,
		files:   []string{"require.go", "validator.go"},
		patches: []patch{
			{"validator_instance.go", "func (v *Validate) StructCtx(…) (err error) {", "$0 defer spanfuzzFailed(&err);"},
			{"validator_instance.go", "func (v *Validate) VarCtx(…) (err error) {", "$0 defer spanfuzzFailed(&err);"},
		},
	},
	agentHost: {
		files: []string{"require.go", "http.go"},
		patches: []patch{
			{"request.go", "func (r *Request) FormValue(key string) string {", looksUpParameter},
			{"server.go", "type response struct {", "$0 spanfuzzAck uint64; spanfuzzPayload *spanfuzz_payload;"},
			{"server.go", "func (w *response) write(lenData int, dataB []byte, dataS string) (n int, err error) {", "$0 w.spanfuzzWritten(dataB, dataS);"},
			{
				"server.go", "func (w *response) ReadFrom(src io.Reader) (n int64, err error) {",
				"$0 if w.spanfuzzPayload != nil { return io.Copy(writerOnly{w}, src) };",
			},
			{"server.go", "setHeader.Write(w.conn.bufw)", "$0; w.spanfuzzWriteAck()"},
			{
				"server.go", "func (sh serverHandler) ServeHTTP(rw ResponseWriter, req *Request) {",
				"$0 if span := spanfuzz_ServeTagged(req); span != nil " +
					"{ spanfuzzBegin(span, rw, req); defer spanfuzzFinish(span, rw) };",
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
	"database/sql": {
		library: true,
		files:   []string{"port.go", "sql.go"},
		patches: []patch{
			{"sql.go", "func (db *DB) execDC(…) (res Result, err error) {", "$0 defer spanfuzzExecuted(query, args, &err);"},
			{"sql.go", "res, err = resultFromStatement(ctx, dc.ci, ds, args...)", "$0; spanfuzzExecuted(s.query, args, &err)"},
			{"sql.go", "func (db *DB) queryDC(…) (*Rows, error) {", "$0 spanfuzzQuery := query;"},
			{"sql.go", "func (s *Stmt) QueryContext(…) (*Rows, error) {", "$0 spanfuzzQuery := s.query;"},
			{"sql.go", "rows.initContextClose(ctx, txctx)", "rows.spanfuzzQuery, rows.spanfuzz = spanfuzzQuery, spanfuzzQueried(spanfuzzQuery, args); $0"},
			{"sql.go", "type Rows struct {", "$0 spanfuzz spanfuzzStatement; spanfuzzQuery string;"},
			{"sql.go", "return false, true", "rs.spanfuzzRow(); $0"},
			{"sql.go", "func (rs *Rows) close(err error) error {", "$0 spanfuzzComplete(rs.spanfuzz);"},
		},
	},
	"github.com/jackc/pgx/v5": {
		library: true,
		files:   []string{"port.go", "pgx.go"},
		patches: []patch{
			{"conn.go", "func (c *Conn) exec(…, err error) {", "$0 defer func() { c.spanfuzzExecuted(ctx, sql, arguments, err) }();"},
			{"batch.go", "func (br *batchResults) Exec() (pgconn.CommandTag, error) {", "$0 " + pgxBatched},
			{"batch.go", "func (br *pipelineBatchResults) Exec() (pgconn.CommandTag, error) {", "$0 " + pgxBatched},
			{"rows.go", "type baseRows struct {", "$0 spanfuzz spanfuzzStatement;"},
			{"rows.go", "rows.values = rows.resultReader.Values()", "$0; rows.spanfuzzRow()"},
			{"rows.go", "if rows.batchTracer != nil {", "rows.spanfuzzClosed(); $0"},
		},
	},
	"github.com/jackc/pgx/v5/stdlib": {
		library: true,
		patches: []patch{
			{"sql.go", "func (c *Conn) ExecContext(…) {", "$0 ctx = pgx.SpanfuzzReported(ctx);"},
			{"sql.go", "func (c *Conn) QueryContext(…) {", "$0 ctx = pgx.SpanfuzzReported(ctx);"},
		},
	},
	"github.com/valyala/fasthttp": {
		library: true,
		files:   []string{"port.go", "require.go", "fasthttp.go"},
		patches: []patch{
			{"args.go", "func (a *Args) Peek(key string) []byte {", looksUpParameter},
			{"server.go", "\ts.Handler(ctx)", "\tspanfuzzServe(s.Handler, ctx)"},
			{"header.go", "func (h *ResponseHeader) SetStatusCode(statusCode int) {", "$0 spanfuzzStatusSet(statusCode);"},
			{"client.go", "return c.transport().RoundTrip(c, req, resp)", "return spanfuzzRoundTrip(c, req, resp)"},
		},
	},
	"google.golang.org/grpc": {
		library: true,
		files:   []string{"port.go", "grpc.go"},
		patches: []patch{
			{"server.go", "func (s *Server) handleStream(…) {", "$0 if served := spanfuzzEnter(stream); served != nil { defer served.Leave() };"},
			{"stream.go", "func (ss *serverStream) SendMsg(…) (err error) {", "$0 ss.spanfuzzMessage(true, m, &err);"},
			{"stream.go", "func (ss *serverStream) RecvMsg(…) (err error) {", "$0 defer ss.spanfuzzMessage(false, m, &err);"},
			{"stream.go", "type csAttempt struct {", "$0 spanfuzz spanfuzzCall;"},
			{"stream.go", "func (a *csAttempt) getTransport() error {", "$0 a.spanfuzzBegin();"},
			{"stream.go", "func (a *csAttempt) sendMsg(…) error {", "$0 a.spanfuzzMessage(false, m, nil);"},
			{"stream.go", "func (a *csAttempt) recvMsg(…) (err error) {", "$0 defer func() { a.spanfuzzMessage(true, m, err) }();"},
			{"stream.go", "a.finished = true", "$0; a.spanfuzzEnd(err)"},
		},
		// Unary calls had a path of their own.
		older: []patch{
			{"server.go", "if err := s.getCodec(stream.ContentSubtype()).Unmarshal(d, v);", "spanfuzzServedBytes(stream, false, d); $0"},
			{"server.go", "data, err := encode(s.getCodec(stream.ContentSubtype()), msg)", "$0; spanfuzzServedBytes(stream, true, data)"},
		},
	},
	"google.golang.org/grpc/status": {
		library: true,
		files:   []string{"grpc_status.go"},
		patches: []patch{{"status.go", "func New(c codes.Code, msg string) *Status {", "$0 spanfuzzMade(c);"}},
	},
	"google.golang.org/grpc/internal/transport": {
		library: true,
		files:   []string{"port.go", "grpc_transport.go"},
		patches: []patch{
			{"transport.go", "type Stream struct {", "$0 spanfuzz spanfuzzServed;"},
			{"http2_server.go", "func (t *http2Server) …riteStatus(s …, st *status.Status) error {", "$0 s.spanfuzzAnswer(st.Code());"},
			{"http2_server.go", "Value: grpcutil.ContentType(s.contentSubtype)})", "$0; headerFields = s.spanfuzzAppendAck(headerFields)"},
			{"handler_server.go", "startStream(s)", "s.spanfuzzBorrow(); $0"},
			{"handler_server.go", "func (ht *serverHandlerTransport) …riteStatus(s …, st *status.Status) error {", "$0 s.spanfuzzAnswer(st.Code());"},
			{"handler_server.go", "func (ht *serverHandlerTransport) writeCustomHeaders(s …) {", "$0 s.spanfuzzSetAck(ht.rw.Header());"},
			{"http2_client.go", "endStream := frame.StreamEnded()", "$0; spanfuzzTakeAck(s.ctx, frame)"},
		},
	},
	"github.com/eclipse/paho.mqtt.golang": {
		library: true,
		files:   []string{"port.go", "paho3.go"},
		patches: []patch{
			{"router.go", "m := messageFromPublish(…)", "$0; spanfuzzBaggage := spanfuzzBaggageOf(m)"},
			{"router.go", "hd(client, m)", "spanfuzzDeliver(hd, client, m, spanfuzzBaggage)"},
			{"router.go", "handler(client, m)", "spanfuzzDeliver(handler, client, m, spanfuzzBaggage)"},
			{"router.go", "r.defaultHandler(client, m)", "spanfuzzDeliver(r.defaultHandler, client, m, spanfuzzBaggage)"},
		},
	},
	"github.com/eclipse/paho.golang/paho": {
		library: true,
		files:   []string{"port.go", "paho5.go"},
		patches: []patch{
			{"client.go", "pkt := PublishFromPacketPublish(pb)", "$0; spanfuzzSpan := spanfuzzReceive(pb)"},
			{"client.go", "errs = append(errs, err)\n\t\t}", "$0; spanfuzzReceived(spanfuzzSpan)"},
			{
				"client.go", "o PublishOptions) (*PublishResponse, error) {",
				"o PublishOptions) (_ *PublishResponse, spanfuzzErr error) {",
			},
			{
				"client.go", "pb := p.Packet()",
				"$0; if call := spanfuzzPublish(pb); call != nil { defer func() { call.End(200, spanfuzzErr) }() }",
			},
		},
	},
}
