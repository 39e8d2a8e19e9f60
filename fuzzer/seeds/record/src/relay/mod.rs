//! One relay for each protocol. A relay forwards a client's connection to the service, and offers each exchange that
//! it sees to the journal.

mod bolt;
pub mod grpc;
mod http;
pub mod mqtt;

use std::error::Error as StdError;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::legacy::connect::HttpConnector;
use spanfuzz_ir::ProtocolId;
use spanfuzz_protobuf::Method;
use spanfuzz_transport::Target;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::Error;
use crate::capture::Inbox;

/// The time limits for connecting to the service, for HTTP and gRPC and for the other protocols.
const HTTP_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Relay {
    Http(Box<http::Proxy>),
    Grpc(Arc<grpc::Proxy>),
    Mqtt(Target),
    Bolt(Target),
}

impl Relay {
    pub fn new(target: &Target, methods: &[Method]) -> Result<Self, Error> {
        match target.protocol() {
            ProtocolId::Http => Ok(Self::Http(Box::new(http::Proxy::new(target.clone())))),
            ProtocolId::Grpc => Ok(Self::Grpc(Arc::new(grpc::Proxy::new(target.clone(), methods)))),
            ProtocolId::Mqtt => Ok(Self::Mqtt(target.clone())),
            ProtocolId::Bolt => Ok(Self::Bolt(target.clone())),
            custom @ ProtocolId::Custom(..) => Err(Error::Unsupported(custom)),
        }
    }

    /// Serves one client's connection. The sender of `closing` is dropped when the recorder stops.
    pub async fn serve(
        self: Arc<Self>,
        client: TcpStream,
        peer: IpAddr,
        inbox: Inbox,
        closing: watch::Receiver<()>,
    ) {
        let _ = client.set_nodelay(true);
        match &*self {
            Self::Http(proxy) => proxy.serve(client, peer, inbox, closing).await,
            Self::Grpc(proxy) => proxy.clone().serve(client, peer, inbox).await,
            Self::Mqtt(target) => mqtt::serve(client, peer, target, inbox).await,
            Self::Bolt(target) => bolt::serve(client, peer, target, inbox).await,
        }
    }
}

fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(HTTP_CONNECT_TIMEOUT));
    connector
}

fn root_cause(error: &dyn StdError) -> &dyn StdError {
    error.source().map_or(error, |cause| root_cause(cause))
}
