//! The records of a run: the fuzzer's own requests, the calls between services, and SQL statements.
//!
//! They come in the order in which they ended, so a callee's come before the call that led to them. A body is
//! decoded when a rule first reads it.

mod path;
mod sql;

use std::borrow::Cow;
use std::cell::OnceCell;

use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::{Codec, Pattern, Value};
use spanfuzz_observation::{EdgeTable, Exchange, Payload, ROOT_CALL, ServiceId, Span};

pub use self::path::{Hop, Path, is_name_character};
pub use self::sql::without_literals;

/// Further records of a run are not read.
const MAX_RECORDS: usize = 4096;

/// An agent reports no more rows of a statement than this.
const MAX_ROWS: usize = 16;

/// Calls within calls.
const MAX_DEPTH: usize = 32;

pub struct Record<'a> {
    pub exchange: &'a Exchange,
    /// The position of the exchange in its run.
    pub step: usize,
    /// 0 for a statement.
    pub call: u64,
    /// The service that answered the call or ran the statement, if it has an agent.
    pub service: Option<ServiceId>,
    /// Like `PUT /items/7`, or the statement.
    pub operation: Cow<'a, str>,
    pub status: u16,
    query: &'a [u8],
    request: Part<'a>,
    response: Part<'a>,
}

struct Part<'a> {
    media_type: &'a [u8],
    bytes: &'a [u8],
    tree: OnceCell<Value>,
}

impl<'a> Part<'a> {
    fn new(media_type: &'a [u8], bytes: &'a [u8]) -> Self {
        Self { media_type, bytes, tree: OnceCell::new() }
    }

    /// JSON is read without a search for encodings inside it, which would cost far more.
    fn decode(&self) -> Value {
        let json = matches!(self.bytes.trim_ascii_start(), [b'{' | b'[', ..])
            .then(|| Codec::Json.decode(self.bytes));
        json.flatten().unwrap_or_else(|| infer_body(Some(self.media_type), self.bytes))
    }
}

impl Record<'_> {
    pub fn is_statement(&self) -> bool {
        self.call == 0
    }

    pub fn query(&self) -> Value {
        Codec::Form.decode(self.query).unwrap_or_default()
    }

    /// The body, or a statement's parameters.
    pub fn request(&self) -> &Value {
        self.request.tree.get_or_init(|| match self.request.decode() {
            parameters if self.is_statement() => sql::name_parameters(&self.operation, &parameters),
            body => body,
        })
    }

    /// The body, or a statement's rows.
    pub fn response(&self) -> &Value {
        self.response.tree.get_or_init(|| self.response.decode())
    }

    pub fn response_bytes(&self) -> &[u8] {
        self.response.bytes
    }

    /// The record as rules see it: once for each row that a statement read, and else once.
    pub fn rows(&self) -> Vec<Row<'_>> {
        match self.is_statement().then(|| self.response()) {
            Some(Value::List(rows)) if !rows.is_empty() => {
                rows.iter().map(|row| Row { record: self, row: Some(row) }).collect()
            }
            _ => vec![Row { record: self, row: None }],
        }
    }

    /// Whether a statement may have read more rows than are known.
    pub fn is_cut_short(&self) -> bool {
        self.is_statement()
            && !self.response.bytes.is_empty()
            && !matches!(self.response(), Value::List(rows) if rows.len() < MAX_ROWS)
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub record: &'a Record<'a>,
    row: Option<&'a Value>,
}

impl<'a> Row<'a> {
    pub fn response(&self) -> &'a Value {
        self.row.unwrap_or_else(|| self.record.response())
    }
}

/// The records that a rule is about.
#[derive(Clone)]
pub struct Selector {
    service: Option<Pattern>,
    pub operation: Pattern,
}

impl Selector {
    pub fn new(service: Option<&str>, operation: &str) -> Self {
        Self { service: service.map(Pattern::new), operation: Pattern::operation(operation) }
    }

    pub fn selects(&self, record: &Record, edges: &EdgeTable) -> bool {
        let is_served_by =
            |wanted: &Pattern| record.service.is_some_and(|service| wanted.matches(edges.name(service)));
        self.operation.matches(&record.operation) && self.service.as_ref().is_none_or(is_served_by)
    }
}

pub(crate) fn collect(exchanges: &[Exchange]) -> Vec<Record<'_>> {
    let mut records = Vec::new();
    for (step, exchange) in exchanges.iter().enumerate() {
        let mut reader = Reader { exchange, step, records: &mut records, visited: Vec::new() };
        reader.behind(ROOT_CALL, 0);
        // Then those whose caller did not report.
        exchange.trace.spans.iter().for_each(|span| reader.behind(span.call, 0));
        records.extend(own(exchange, step));
    }
    records
}

fn own(exchange: &Exchange, step: usize) -> Option<Record<'_>> {
    let (request, response) = (&exchange.request, exchange.answer.as_ref().ok()?);
    let path = request.path();
    let operation = format!("{} {}", request.method, String::from_utf8_lossy(path));
    let (sent, received) = (request.header("content-type"), response.header("content-type"));
    (!request.malformed).then(|| Record {
        exchange,
        step,
        call: ROOT_CALL,
        service: exchange.trace.callees(ROOT_CALL).next().map(|span| span.service),
        operation: operation.into(),
        status: response.status,
        query: request.target.get(path.len() + 1..).unwrap_or_default(),
        request: Part::new(sent.map_or(&[], |text| text), request.body.as_deref().unwrap_or_default()),
        response: Part::new(received.map_or(&[], |text| text), &response.body),
    })
}

struct Reader<'a, 'r> {
    exchange: &'a Exchange,
    step: usize,
    records: &'r mut Vec<Record<'a>>,
    visited: Vec<u64>,
}

impl<'a> Reader<'a, '_> {
    /// Takes the records of the spans that a call opened, and then the call's own if they reported it.
    fn behind(&mut self, call: u64, depth: usize) {
        if depth > MAX_DEPTH || self.visited.contains(&call) {
            return;
        }
        self.visited.push(call);
        for span in self.exchange.trace.callees(call) {
            for payload in span.payloads.iter().filter(|payload| !payload.served) {
                if payload.call != 0 {
                    self.behind(payload.call, depth + 1);
                }
                self.take(span, payload);
            }
            span.calls.iter().for_each(|call| self.behind(call.id, depth + 1));
            let served = span.payloads.iter().filter(|payload| payload.served && call != ROOT_CALL);
            served.for_each(|payload| self.take(span, payload));
        }
    }

    fn take(&mut self, span: &Span, payload: &'a Payload) {
        let mut earlier = self.records.iter().rev().take_while(|record| record.step == self.step);
        if self.records.len() >= MAX_RECORDS || payload.call != 0 && earlier.any(|it| it.call == payload.call)
        {
            return;
        }
        let callee = self.exchange.trace.callees(payload.call).next();
        let (service, status, (operation, query)) = match payload.call {
            0 => (Some(span.service), 200, (on_one_line(&payload.operation), "")),
            _ if payload.served => (Some(span.service), span.status, without_host(&payload.operation)),
            id => {
                let status = span.calls.iter().find(|call| call.id == id).map_or(0, |call| call.status);
                (callee.map(|span| span.service), status, without_host(&payload.operation))
            }
        };
        let [request, response] = [&payload.request, &payload.response]
            .map(|body| Part::new(body.media_type.as_bytes(), &body.bytes));
        let (exchange, step, call, query) = (self.exchange, self.step, payload.call, query.as_bytes());
        self.records.push(Record {
            exchange,
            step,
            call,
            service,
            operation,
            status,
            query,
            request,
            response,
        });
    }
}

fn on_one_line(statement: &str) -> Cow<'_, str> {
    if statement.contains(['\n', '\t']) || statement.contains("  ") || statement.trim() != statement {
        statement.split_whitespace().collect::<Vec<_>>().join(" ").into()
    } else {
        statement.into()
    }
}

/// The operation as its server sees it, and its query.
fn without_host(operation: &str) -> (Cow<'_, str>, &str) {
    let (operation, query) = operation.split_once('?').unwrap_or((operation, ""));
    let hosted =
        operation.split_once(' ').filter(|(method, rest)| *method != "PUBLISH" && !rest.starts_with('/'));
    let path = |rest: &'_ str| rest.find('/').map_or("/".into(), |at| rest[at..].to_owned());
    (hosted.map_or(operation.into(), |(method, rest)| format!("{method} {}", path(rest)).into()), query)
}
