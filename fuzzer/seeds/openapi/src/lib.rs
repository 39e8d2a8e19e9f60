//! Reads API descriptions (Swagger 2.0, OpenAPI 3.0 and 3.1) and generates requests from them.
//!
//! `read` parses any version into a [`Description`]. `sample` generates valid values for its schemas, `request`
//! assembles them into requests, and `explore` finds sequences that a service accepts. `conform` validates a response
//! against the description. This crate never opens a file or a connection.

mod conform;
mod description;
mod explore;
mod read;
mod request;
mod sample;
mod schema;
mod seeds;

pub use conform::{SchemaViolation, ViolationKind};
pub use description::{Credential, Description, Place, SkippedItem};
pub use explore::{Reply, Run, RunOptions, Service, explore};
pub use read::{ReadContext, read};
