//! Calls gRPC services, by schemas from reflection, files or executables.
//!
//! A `Schema` gathers descriptors, and cuts a self-contained `Method` out of them for each call that a service
//! has. `seeds` makes sequences of those. A step carries its method's descriptors, so `client` needs nothing else
//! to send it, and `message` turns its tree into bytes.

mod client;
mod extract;
mod frame;
mod message;
mod method;
mod reflection;
mod schema;
mod seeds;
mod status;
mod step;

use std::time::Duration;

use spanfuzz_ir::{Sequence, Text};
use spanfuzz_transport::Target;

pub use crate::client::{Client, PROVOKED};
pub use crate::extract::{Extract, MAX_BINARY, extract};
pub use crate::method::Method;
pub use crate::reflection::reflect;
pub use crate::schema::{Methods, Schema, SyntaxError};
pub use crate::seeds::seeds;
pub use crate::status::Status;
pub use crate::step::{GRPC, SCHEMA};

/// Why there is no schema.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] spanfuzz_transport::Error),
    #[error(
        "{url} does not describe itself: {why}\n\
         Give its .proto files or a descriptor set. `spanfuzz proto extract` finds one in an executable or a jar."
    )]
    Reflection { url: String, why: String },
}

impl Error {
    /// Whether the fault lies with the service, not with what the user typed.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Target(error) if error.is_unreachable())
    }
}

/// Asks a server for its schema, with `headers` as metadata, and makes seeds of it.
pub async fn seeds_by_reflection(
    target: &Target,
    headers: &[(Text, Text)],
    patience: Duration,
) -> Result<Vec<Sequence>, Error> {
    let Methods { usable, skipped, .. } = reflect(target, headers, patience).await?.methods();
    if usable.is_empty() {
        let why = skipped.first().map(|(path, why)| format!("{path}: {why}"));
        let why = why.unwrap_or("it lists no service".into());
        return Err(Error::Reflection { url: target.to_string(), why });
    }
    Ok(seeds(&usable))
}
