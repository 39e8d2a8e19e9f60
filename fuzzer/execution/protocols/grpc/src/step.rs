//! A call as a step: HTTP's `method`, `path`, `headers` and `body`, and the method's `schema`.

use spanfuzz_ir::{Codec, Hint, Mark, ProtocolId, Step, StepId, Value};

use crate::Method;
use crate::seeds::hinted_body;

/// The `method` of every step.
pub const GRPC: &str = "GRPC";

/// The part that holds a descriptor set, so that a step can be sent with no other schema at hand.
pub const SCHEMA: &str = "schema";

/// Metadata that a client's library writes by itself. A recorded timeout is only what was left of one.
const LIBRARY_HEADERS: [&str; 5] =
    ["content-type", "grpc-accept-encoding", "grpc-encoding", "grpc-previous-rpc-attempts", "grpc-timeout"];

impl Method {
    /// A step with these headers and this JSON tree, and with hints of what else the schema allows.
    pub fn step(&self, id: StepId, headers: &Value, body: Value) -> Step {
        let path = self.path();
        let body = match body {
            Value::Encoded(encoded) if encoded.codec == Codec::Json => encoded.tree.clone(),
            plain => plain,
        };
        let request = Value::map([
            ("method", Value::text(GRPC).marked(Mark::Pinned)),
            ("path", Value::text(path.as_str()).marked(Mark::Pinned)),
            ("headers", hinted_headers(headers)),
            ("body", Value::encoded(Codec::Json, hinted_body(body, &self.descriptor), None)),
            (SCHEMA, Value::Bytes(self.schema().clone()).marked(Mark::Pinned)),
        ]);
        let operation = format!("{GRPC} {path}").into();
        Step { id, protocol: ProtocolId::Grpc, operation, request, recorded_status: 0 }
    }
}

fn hinted_headers(headers: &Value) -> Value {
    let own = headers.children().filter_map(|(name, value)| Some((name?.clone(), value.clone())));
    let own = own.filter(|(name, _)| !LIBRARY_HEADERS.iter().any(|library| name == *library));
    let timeouts = ["1n", "200u", "2m", "99999999H"].map(Value::text).to_vec();
    let timeout = Value::text("2m").hinted(Hint { choices: timeouts, ..Hint::default() });
    // Any other spelling of these is refused before it reaches the service.
    let absent = vec![
        ("grpc-timeout".into(), timeout.marked(Mark::Rare)),
        ("grpc-encoding".into(), Value::text("gzip").marked(Mark::Pinned)),
    ];
    Value::map(own).hinted(Hint { absent, ..Hint::default() })
}
