//! The records of a run: the fuzzer's own requests, the calls between services, and SQL statements.
//!
//! Records are in the order in which they ended, so those of a callee come before the call that led to them. A body
//! is decoded when a rule first reads it.

mod sql;

use std::borrow::Cow;
use std::cell::OnceCell;

use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::{Codec, Pattern, ProtocolId, Value};
use spanfuzz_observation::{EdgeTable, Exchange, Payload, ROOT_CALL, ServiceId, Span};

pub use self::sql::without_literals;
use crate::config::operation_pattern;

/// Any further records of a run are ignored.
const MAX_RECORDS: usize = 4096;

/// The most rows that an agent reports for one statement.
const MAX_ROWS: usize = 16;

/// The deepest nesting of calls that is followed.
const MAX_DEPTH: usize = 32;

pub struct Record<'a> {
    pub exchange: &'a Exchange,
    /// The position of the exchange in its run.
    pub step: usize,
    /// The call's ID, or 0 for an SQL statement.
    pub call: u64,
    /// The service that handled the call or ran the statement, if it has an agent.
    pub service: Option<ServiceId>,
    /// An operation such as `PUT /items/7`, or the SQL statement.
    pub operation: Cow<'a, str>,
    pub status: u16,
    query: &'a [u8],
    request: LazyBody<'a>,
    response: LazyBody<'a>,
}

struct LazyBody<'a> {
    media_type: &'a [u8],
    bytes: &'a [u8],
    tree: OnceCell<Value>,
}

impl<'a> LazyBody<'a> {
    fn new(media_type: &'a [u8], bytes: &'a [u8]) -> Self {
        Self { media_type, bytes, tree: OnceCell::new() }
    }

    /// JSON is decoded without looking for nested encodings, which would be much slower.
    fn decode(&self) -> Value {
        if matches!(self.bytes.trim_ascii_start(), [b'{' | b'[', ..])
            && let Some(tree) = Codec::Json.decode(self.bytes)
        {
            return tree;
        }
        infer_body(Some(self.media_type), self.bytes)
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

    /// Returns the record as rules see it: once for each row that a statement read, or else just once.
    pub fn rows(&self) -> Vec<Row<'_>> {
        if self.is_statement()
            && let Value::List(rows) = self.response()
            && !rows.is_empty()
        {
            return rows.iter().map(|row| Row { record: self, row: Some(row) }).collect();
        }
        vec![Row { record: self, row: None }]
    }

    /// Returns whether a statement may have read more rows than were reported.
    pub fn may_be_truncated(&self) -> bool {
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

/// Selects the records that a rule applies to.
#[derive(Clone)]
pub struct Selector {
    service: Option<Pattern>,
    pub operation: Pattern,
}

impl Selector {
    pub fn new(service: Option<&str>, operation: &str) -> Result<Self, String> {
        Ok(Self { service: service.map(Pattern::new), operation: operation_pattern(operation)? })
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
        reader.read_call(ROOT_CALL, 0);
        // Also read the spans whose caller sent no report.
        for span in &exchange.trace.spans {
            reader.read_call(span.call, 0);
        }
        records.extend(of_exchange(exchange, step));
    }
    records
}

fn of_exchange(exchange: &Exchange, step: usize) -> Option<Record<'_>> {
    let (request, response) = (&exchange.request, exchange.response.as_ref().ok()?);
    if request.malformed {
        return None;
    }
    let operation = format!("{} {}", request.method, String::from_utf8_lossy(request.path()));
    let (sent, received) = (request.header("content-type"), response.header("content-type"));
    Some(Record {
        exchange,
        step,
        call: ROOT_CALL,
        service: exchange.trace.callees(ROOT_CALL).next().map(|span| span.service),
        operation: operation.into(),
        status: response.status,
        query: request.query(),
        request: LazyBody::new(sent.map_or(&[], |text| text), request.body.as_deref().unwrap_or_default()),
        response: LazyBody::new(received.map_or(&[], |text| text), &response.body),
    })
}

struct Reader<'a, 'r> {
    exchange: &'a Exchange,
    step: usize,
    records: &'r mut Vec<Record<'a>>,
    visited: Vec<u64>,
}

impl<'a> Reader<'a, '_> {
    /// Adds the records of the spans that a call opened, and then the call's own record if they reported it.
    fn read_call(&mut self, call: u64, depth: usize) {
        if depth > MAX_DEPTH || self.visited.contains(&call) {
            return;
        }
        self.visited.push(call);
        for span in self.exchange.trace.callees(call) {
            for payload in span.payloads.iter().filter(|payload| !payload.served) {
                if payload.call != 0 {
                    self.read_call(payload.call, depth + 1);
                }
                self.add(span, payload);
            }
            for call in &span.calls {
                self.read_call(call.id, depth + 1);
            }
            for payload in span.payloads.iter().filter(|payload| payload.served && call != ROOT_CALL) {
                self.add(span, payload);
            }
        }
    }

    fn add(&mut self, span: &Span, payload: &'a Payload) {
        let mut earlier = self.records.iter().rev().take_while(|record| record.step == self.step);
        if self.records.len() >= MAX_RECORDS || payload.call != 0 && earlier.any(|it| it.call == payload.call)
        {
            return;
        }
        let (service, status) = if payload.call == 0 {
            (Some(span.service), 200)
        } else if payload.served {
            (Some(span.service), span.status)
        } else {
            let callee = self.exchange.trace.callees(payload.call).next();
            let call = span.calls.iter().find(|call| call.id == payload.call);
            (callee.map(|span| span.service), call.map_or(0, |call| call.status))
        };
        let (operation, query) = if payload.call == 0 {
            (on_one_line(&payload.operation), "")
        } else {
            let (operation, query) = payload.operation.split_once('?').unwrap_or((&payload.operation, ""));
            (without_host(operation), query)
        };
        self.records.push(Record {
            exchange: self.exchange,
            step: self.step,
            call: payload.call,
            service,
            operation,
            status,
            query: query.as_bytes(),
            request: LazyBody::new(payload.request.media_type.as_bytes(), &payload.request.bytes),
            response: LazyBody::new(payload.response.media_type.as_bytes(), &payload.response.bytes),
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

/// Returns the operation as its server sees it, without the host.
fn without_host(operation: &str) -> Cow<'_, str> {
    match operation.split_once(' ') {
        Some((method, address)) if Some(method) != ProtocolId::Mqtt.method() && !address.starts_with('/') => {
            format!("{method} {}", address.find('/').map_or("/", |at| &address[at..])).into()
        }
        _ => operation.into(),
    }
}
