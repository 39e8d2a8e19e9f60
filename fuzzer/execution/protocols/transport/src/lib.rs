//! Sends requests to the one address that the user gave. It follows no redirect and uses no proxy.

mod client;
mod http1;
mod stream;
mod target;
mod tls;

use std::io;
use std::path::PathBuf;

pub use client::Client;
pub use http1::{MAX_BODY, Reader};
pub use stream::Stream;
pub use target::Target;
pub use tls::Tls;

/// Why a target cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{url}` is not a target's URL: {why}\nGive one such as http://127.0.0.1:8080.")]
    Url { url: String, why: String },
    #[error("cannot use {path}: {why}")]
    Pem { path: PathBuf, why: String },
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    #[error("nothing answers at {url}: {source}\nStart the service, or correct --url.")]
    Closed { url: String, source: io::Error },
    #[error(
        "the TLS handshake with {url} failed: {source}\n\
         For a private authority give --ca FILE; to skip the check give --insecure."
    )]
    Handshake { url: String, source: io::Error },
}

impl Error {
    /// Whether the fault lies with the service, not with what the user typed.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Closed { .. } | Self::Handshake { .. })
    }
}
