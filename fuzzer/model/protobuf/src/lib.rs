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
