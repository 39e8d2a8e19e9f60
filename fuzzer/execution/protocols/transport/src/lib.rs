//! What all protocols share: the traits that they implement, targets, connections, TLS, and the tag on a request.
//!
//! Connections go only to the address that the user gave. No redirect is followed and no proxy is used.

mod protocol;
mod read_time;
mod stream;
mod tag;
mod target;
pub mod tls;

use std::io;
use std::path::PathBuf;

pub use protocol::{LocalFuture, Protocol, ProtocolClient, Scheme, UntaggedMessage};
pub use read_time::ReadTime;
pub use stream::{Stream, is_quiet};
pub use tag::{Tag, TraceFlags};
pub use target::Target;
pub use tls::Tls;

/// Clients truncate a response body at this length.
pub const MAX_BODY: usize = 1 << 20;

/// Why a target cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid target URL `{url}`: {why}\nUse a URL such as http://127.0.0.1:8080.")]
    Url { url: String, why: String },
    #[error("cannot use {path}: {why}")]
    Pem { path: PathBuf, why: String },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("cannot connect to {url}: {source}\nStart the service, or correct --url.")]
    Connect { url: String, source: io::Error },
    #[error(
        "the TLS handshake with {url} failed: {source}\n\
         Pass --ca FILE to trust a private certificate authority, or --insecure to skip the check."
    )]
    Handshake { url: String, source: io::Error },
    #[error(
        "the port of {url} speaks only HTTP/2, and HTTP requests are sent as HTTP/1.1\n\
         If it is a gRPC service, give --url with grpc:// or grpcs://. Otherwise give a port or a proxy that accepts HTTP/1.1."
    )]
    OnlyHttp2 { url: String },
}

impl Error {
    /// Returns true if the service is at fault, and false if the user's settings are.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Connect { .. } | Self::Handshake { .. })
    }
}

/// A request that could not get a connection was never sent.
impl From<Error> for spanfuzz_observation::Failure {
    fn from(error: Error) -> Self {
        Self::Unreachable(error.to_string())
    }
}
