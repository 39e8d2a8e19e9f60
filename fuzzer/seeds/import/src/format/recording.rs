//! Reads the output of `spanfuzz record`.

use std::collections::HashMap;

use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Descend, ProtocolId, Value};
use spanfuzz_proto::{GRPC, Method};

use super::{Format, Sink, has_key, opens};
use crate::clock;
use crate::error::Problem;
use crate::exchange::Exchange;
use crate::json::{self, Json};
use crate::recording::{Line, Schema, VERSION};
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

fn recognises(head: &str) -> bool {
    head.starts_with(['{', '[']) && has_key(head, "spanfuzz") && !opens(head, "spanfuzz")
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    let mut methods = Methods::default();
    json::each_record(source, |number, record| {
        sink.take(format_args!("line {number}"), record.and_then(|record| exchange(record, &mut methods)))
    })
}

fn parse(record: &[u8]) -> Result<Line, String> {
    if let Ok(line @ Line { spanfuzz: VERSION, .. }) = serde_json::from_slice(record) {
        return Ok(line);
    }
    // The line was edited by hand or has another format version, so parse it leniently.
    let mut tree = json::parse(record, 1).map_err(|problem| problem.cause)?;
    let mut numbers = Vec::new();
    tree.walk(|node, place| {
        if place.path.len() <= 2 && place.key.is_some_and(|key| key == "spanfuzz" || key == "status") {
            numbers.push((place.path.to_vec(), node.string().trim().parse::<f64>().unwrap_or(0.0) as i64));
        }
        Descend::Yes
    });
    for (path, number) in numbers {
        if let Some(node) = tree.edit(&path) {
            *node = Value::Integer(number);
        }
    }
    match *tree.get("spanfuzz") {
        Value::Integer(version) if version == i64::from(VERSION) => {
            serde_json::from_str(&tree.string()).map_err(|error| json::explain(&error))
        }
        Value::Integer(version @ 1..) => {
            Err(format!("it has format {version}, and this spanfuzz reads format {VERSION}"))
        }
        _ => Err("it has no format number under `spanfuzz`".into()),
    }
}

/// A cache of parsed schemas. Every recorded call repeats the schema of its method.
#[derive(Default)]
struct Methods(HashMap<Schema, Method>);

impl Methods {
    const MAX: usize = 4096;

    fn open(&mut self, schema: Schema) -> Result<Method, String> {
        if let Some(method) = self.0.get(&schema) {
            return Ok(method.clone());
        }
        let bytes = schema.clone().into_bytes().map_err(|_| "its schema is not base64")?;
        let method = Method::open(bytes.into()).map_err(|why| format!("its schema is damaged: {why}"))?;
        if self.0.len() < Self::MAX {
            self.0.insert(schema, method.clone());
        }
        Ok(method)
    }
}

fn exchange(record: &[u8], methods: &mut Methods) -> Result<Exchange, String> {
    let Line { time, user, request, response, schema, .. } = parse(record)?;
    let not_base64 = |_| "its body_base64 is not base64";
    let mut exchange = Exchange::new(&request.method, &request.url)?;
    exchange.grpc = schema.map(|schema| methods.open(schema)).transpose()?;
    if exchange.grpc.is_some() {
        exchange.protocol = Some(ProtocolId::Grpc);
    } else if request.method == GRPC {
        return Err("it is a gRPC call with no schema".into());
    }
    exchange.time = clock::parse(&time);
    exchange.user = user.map(Into::into);
    for (name, value) in request.headers {
        exchange.add_header(&name, value);
    }
    exchange.set_body(request.body.into_bytes().map_err(not_base64)?);
    if let Some(response) = response {
        exchange.response = Response {
            status: response.status,
            headers: response.headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            body: response.body.into_bytes().map_err(not_base64)?.into(),
        };
    }
    Ok(exchange)
}
