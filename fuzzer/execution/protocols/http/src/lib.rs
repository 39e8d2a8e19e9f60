//! Sends steps as HTTP/1.1 requests.

use std::time::Duration;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{ProtocolId, Value};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, LocalFuture, Protocol, ProtocolClient, Scheme, Tag, Target};

pub use Inner as Client;

pub use spanfuzz_transport::{Client as Inner, Reader}; // SHIM

pub struct Http;

impl Protocol for Http {
    fn id(&self) -> ProtocolId {
        ProtocolId::Http
    }

    fn schemes(&self) -> &[Scheme] {
        const { &[Scheme::plain("http", 80), Scheme::secure("https", 443)] }
    }

    fn client(&self, target: Target, timeout: Duration) -> Box<dyn ProtocolClient> {
        Box::new(Shim(Client::new(target, timeout)))
    }
}

struct Shim(Client);

impl ProtocolClient for Shim {
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>> {
        Box::pin(self.0.reach())
    }

    fn send<'a>(
        &'a self,
        request: &'a Request,
        _: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>> {
        Box::pin(async move { self.0.send(request, &tag.header_lines()).await })
    }

    fn rebase(&self, request: &mut Request) {
        self.0.target().rebase(&mut request.target);
    }
}
