//! Protobuf schemas, and gRPC messages as value trees. Nothing here does I/O.
//!
//! A [`Schema`] gathers descriptors, and gives a self-contained [`Method`] for each RPC. A method converts between
//! gRPC frames and JSON. The gRPC client, the recorder and the seed generator all build on this.

pub mod frame;
pub mod message;
mod method;
pub mod schema;
mod status;

pub use crate::method::{GRPC, Method, SCHEMA};
pub use crate::schema::{Methods, Schema, SyntaxError};
pub use crate::status::Status;

// SHIM: the rest of this file.
extern crate self as spanfuzz_protobuf;
#[path = "../../../seeds/proto/src/hints.rs"]
mod hints;
#[allow(dead_code)]
#[path = "../../../seeds/proto/src/sample.rs"]
mod sample;
#[path = "../../../seeds/proto/src/step.rs"]
mod step;
impl Method {
    pub fn step(
        &self,
        id: spanfuzz_ir::StepId,
        headers: &spanfuzz_ir::Value,
        body: spanfuzz_ir::Value,
    ) -> spanfuzz_ir::Step {
        step::step(self, id, headers, body)
    }
}
