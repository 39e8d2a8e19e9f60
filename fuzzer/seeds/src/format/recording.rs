//! Our own recordings.

use spanfuzz_ir::http::Response;

use super::{Format, Sink, has_key};
use crate::clock;
use crate::error::Problem;
use crate::exchange::Exchange;
use crate::json::{self, Json};
use crate::recording::{Line, VERSION};
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

fn recognises(head: &str) -> bool {
    head.lines().take(8).any(|line| line.trim_start().starts_with('{') && has_key(line, "spanfuzz"))
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    source.each_line(|number, line| sink.take(format_args!("line {number}"), exchange(line)))
}

fn exchange(line: &[u8]) -> Result<Exchange, String> {
    let line = String::from_utf8_lossy(line);
    let parsed = serde_json::from_str::<Line>(&line);
    // A later format may not parse at all, and its number is the better thing to report.
    let declared = || json::parse(line.as_bytes(), 1).ok()?.get("spanfuzz").string().parse().ok();
    if let Some(version) = parsed.as_ref().map_or_else(|_| declared(), |line| Some(line.spanfuzz))
        && version != VERSION
    {
        return Err(format!("it has format {version}, and this spanfuzz reads format {VERSION}"));
    }
    let Line { time, user, request, response, .. } = parsed.map_err(|error| json::explain(&error))?;
    let not_base64 = |_| "its body_base64 is not base64";
    let mut exchange = Exchange::new(&request.method, &request.url)?;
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
