//! The traits that a protocol implements.
//!
//! Every protocol takes its requests, and gives its responses, in the shape of HTTP's. So the code that mutates,
//! sends and judges steps is written once.

use std::pin::Pin;
use std::time::Duration;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{ProtocolId, Value};
use spanfuzz_observation::Failure;

use crate::{Error, Tag, Target};

/// A client runs on one thread, so its futures need not be `Send`.
pub type LocalFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

pub trait Protocol: Send + Sync + 'static {
    /// Returns the ID that this protocol's steps carry. It also declares their method, what a response means, and
    /// how a request is shown.
    fn id(&self) -> ProtocolId;

    /// Returns the URL schemes that select this protocol.
    fn schemes(&self) -> &[Scheme];

    /// Creates a client without connecting. `timeout` limits each connection attempt, and each request.
    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient>;
}

#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    pub name: &'static str,
    pub default_port: u16,
    /// Whether connections use TLS.
    pub is_secure: bool,
    /// Whether the URL may have a query, from which the client reads its options.
    pub allows_query: bool,
}

impl Scheme {
    pub const fn plain(name: &'static str, default_port: u16) -> Self {
        Self { name, default_port, is_secure: false, allows_query: false }
    }

    pub const fn secure(name: &'static str, default_port: u16) -> Self {
        Self { is_secure: true, ..Self::plain(name, default_port) }
    }

    pub const fn with_query(self) -> Self {
        Self { allows_query: true, ..self }
    }
}

/// Sends steps to one target. Many calls of `send` may be in progress at once.
pub trait ProtocolClient {
    /// Checks that the target accepts connections, without sending a request.
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>>;

    /// Sends a request with its tag. It must never be sent twice, since it may have taken effect. `tree` is the
    /// step's tree that `request` was built from, which may have parts that only this protocol reads.
    fn send<'a>(
        &'a self,
        request: &'a Request,
        tree: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>>;

    /// Returns an error if a request has shown that the target speaks another protocol. The run then ends.
    fn wrong_protocol(&self) -> Option<Error> {
        None
    }

    /// Adapts a request to the target's URL. This runs before credentials and rules are applied.
    fn rebase(&self, _request: &mut Request) {}

    /// Returns the message as its subscribers will receive it, if the tag may be lost on the way. The agents are
    /// then told to recognise it by its content.
    fn untagged(&self, _request: &Request) -> Option<UntaggedMessage> {
        None
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct UntaggedMessage {
    pub topic: Vec<u8>,
    pub payload: Vec<u8>,
}
