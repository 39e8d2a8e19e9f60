//! Builds the step for a gRPC call. It has HTTP's `method`, `path`, `headers` and `body`, plus the method's `schema`.

use spanfuzz_ir::name::is_among;
use spanfuzz_ir::{Codec, Hint, Mark, Operation, Part, ProtocolId, Step, StepId, Value};
use spanfuzz_protobuf::{GRPC, Method, SCHEMA};

use crate::hints::hinted_body;

/// Metadata that a client's gRPC library adds by itself. A recorded timeout is only the time that was left.
const LIBRARY_HEADERS: &str =
    "content-type grpc-accept-encoding grpc-encoding grpc-previous-rpc-attempts grpc-timeout";

/// Returns a step with these headers and this JSON body, and with hints about what else the schema allows.
pub fn step(method: &Method, id: StepId, headers: &Value, body: Value) -> Step {
    let path = method.path();
    let body = match body {
        Value::Encoded(encoded) if encoded.codec == Codec::Json => encoded.tree.clone(),
        plain => plain,
    };
    let request = Value::map([
        (Part::Method.name(), Value::text(GRPC).marked(Mark::Pinned)),
        (Part::Path.name(), Value::text(path.as_str()).marked(Mark::Pinned)),
        (Part::Headers.name(), hinted_headers(headers)),
        (Part::Body.name(), Value::encoded(Codec::Json, hinted_body(body, method.descriptor()), None)),
        (SCHEMA, Value::Bytes(method.schema().clone()).marked(Mark::Pinned)),
    ]);
    let operation = Operation::new(GRPC, &path);
    Step { id, protocol: ProtocolId::Grpc, operation, request, recorded_status: 0 }
}

fn hinted_headers(headers: &Value) -> Value {
    let own = headers.entries().iter().filter(|(name, _)| !is_among(&**name, LIBRARY_HEADERS)).cloned();
    let timeouts = ["1n", "200u", "2m", "99999999H"].map(Value::text).to_vec();
    let timeout = Value::text("2m").hinted(Hint { choices: timeouts, ..Hint::default() });
    // The gRPC library rejects any other form of these headers before the service sees them.
    let absent = vec![
        ("grpc-timeout".into(), timeout.marked(Mark::Rare)),
        ("grpc-encoding".into(), Value::text("gzip").marked(Mark::Pinned)),
    ];
    Value::map(own).hinted(Hint { absent, ..Hint::default() })
}
