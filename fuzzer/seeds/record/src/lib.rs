//! A reverse proxy that records the traffic that passes through it.
//!
//! A `relay` forwards each connection, and `capture` copies the exchanges. On its own thread, `journal` removes the
//! credentials with `mask`, samples the `users`, and writes one line for each exchange. For a campaign on several
//! nodes, `publisher` groups the lines into `visits` and sends them to a [`Sink`]. Traffic never waits for the
//! recording.

mod capture;
mod journal;
mod mask;
mod publisher;
mod relay;
mod users;
mod visits;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_ir::ProtocolId;
use spanfuzz_protobuf::Method;
use spanfuzz_transport::Target;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use crate::capture::{MAX_BODY, Message};
use crate::journal::Journal;
pub use crate::journal::Summary;
pub use crate::publisher::Sink;
use crate::relay::Relay;
pub use crate::relay::mqtt::forward as forward_mqtt;
pub use crate::visits::Visit;

/// How long the exchanges in progress may take to finish after the recorder is told to stop.
const GRACE: Duration = Duration::from_secs(3);

pub struct Config {
    /// The address to listen on, as `HOST:PORT`.
    pub listen: String,
    pub target: Target,
    /// The file to append the recording to.
    pub out: Option<PathBuf>,
    /// Where to publish the recording, with or without a file.
    pub sink: Option<Box<dyn Sink>>,
    /// The fraction of users to record.
    pub sample: f64,
    /// The names of fields to mask in addition to credentials.
    pub drop: Vec<String>,
    /// The methods of a gRPC target. Calls to other methods are forwarded, but not recorded.
    pub methods: Vec<Method>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {source}\nUse a free address, such as --listen 127.0.0.1:9090.")]
    Listen { address: String, source: io::Error },
    #[error(
        "--listen and --url are both {0}\nThe recorder needs a port of its own, in front of the service."
    )]
    Loop(SocketAddr),
    #[error(
        "invalid --sample `{0}`: expected a number above 0 and at most 1, such as 0.1 for one user in ten"
    )]
    Sample(f64),
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error("{0} exists, and is not a recording\nPass a different file to --out.")]
    Occupied(PathBuf),
    #[error("cannot record the protocol `{}`\nThe recorder supports HTTP, gRPC, MQTT and Bolt.", .0.name())]
    Unsupported(ProtocolId),
}

pub struct Recorder {
    listener: TcpListener,
    address: SocketAddr,
    relay: Arc<Relay>,
    journal: Journal,
}

impl Recorder {
    /// Binds the port and opens the file. Later problems with the file or the sink are passed to `warn`, and
    /// forwarding continues.
    pub async fn new(config: Config, warn: impl Fn(&str) + Send + 'static) -> Result<Self, Error> {
        if !(config.sample > 0.0 && config.sample <= 1.0) {
            return Err(Error::Sample(config.sample));
        }
        let cannot_listen = |source| Error::Listen { address: config.listen.clone(), source };
        let listener = TcpListener::bind(&config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let is_ours = |other: &SocketAddr| {
            *other == address
                || other.port() == address.port() && other.ip().is_loopback() && address.ip().is_unspecified()
        };
        if config.target.url().socket_addrs(|| None).is_ok_and(|addresses| addresses.iter().any(is_ours)) {
            return Err(Error::Loop(address));
        }
        let relay = Arc::new(Relay::new(&config.target, &config.methods)?);
        Ok(Self { listener, address, relay, journal: Journal::open(config, warn)? })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` completes, lets the exchanges in progress finish, and writes the rest of the recording.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<Summary, Error> {
        let (closing_sender, closing) = watch::channel(());
        let mut connections = JoinSet::new();
        tokio::pin!(stop);
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, peer)) => {
                        let inbox = self.journal.inbox.clone();
                        connections.spawn(self.relay.clone().serve(stream, peer.ip(), inbox, closing.clone()));
                    }
                    // The process is probably out of file descriptors. Some will be freed as connections close.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
            }
        }
        drop((self.listener, closing_sender));
        let finished = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(GRACE, finished).await.is_err() {
            connections.shutdown().await;
        }
        self.journal.close()
    }
}
