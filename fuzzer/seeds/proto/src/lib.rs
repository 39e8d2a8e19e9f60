//! Generates seeds from gRPC schemas, and extracts schemas from compiled programs.

mod extract;
mod hints;
mod sample;
mod seeds;
mod step;

pub use spanfuzz_protobuf::{GRPC, Method, Methods, SCHEMA, Schema, Status, SyntaxError};

pub use crate::extract::{Extract, MAX_BINARY, extract};
pub use crate::seeds::seeds;
pub use crate::step::step;
