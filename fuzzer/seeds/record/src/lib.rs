//! A reverse proxy that records the traffic that passes through it.
//!
//! `proxy` forwards, and `capture` copies what streams by. On a thread of its own, `journal` has `mask` take the
//! credentials out and `users` choose the sample, then writes a line. For a campaign of many boxes, the `publisher`
//! sends the lines to a stream, as `visits`. Traffic never waits for the recording.

mod capture;
mod grpc;
mod journal;
mod mask;
mod proxy;
mod publisher;
mod users;
mod visits;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_cluster::Access;
use spanfuzz_transport::Target;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub use crate::capture::{Exchange, MAX_BODY, Message};
pub use crate::grpc::grpc_relay;
use crate::journal::Journal;
pub use crate::journal::{Inbox, Summary};
use crate::proxy::Proxy;

/// How long the exchanges under way may take to finish, once the recorder is told to stop.
const GRACE: Duration = Duration::from_secs(3);

/// Serves one client's connection in another protocol than HTTP, and offers its exchanges to the inbox.
pub type Relay =
    Arc<dyn Fn(TcpStream, IpAddr, Inbox) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub struct Options {
    /// `HOST:PORT`.
    pub listen: String,
    pub target: Target,
    pub out: Option<PathBuf>,
    /// The campaign to publish to.
    pub campaign: Option<Access>,
    /// The share of users to record.
    pub sample: f64,
    /// Names of fields to mask besides the credentials.
    pub drop: Vec<String>,
    /// What stands in for the HTTP proxy.
    pub relay: Option<Relay>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen at {address}: {source}\nGive a free address, such as --listen 127.0.0.1:9090.")]
    Listen { address: String, source: io::Error },
    #[error(
        "--listen and --url are both {0}\nThe recorder needs a port of its own, in front of the service."
    )]
    Loop(SocketAddr),
    #[error("--sample is {0}\nGive a share above 0 and at most 1, such as 0.1 for one user in ten.")]
    Sample(f64),
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error("{0} exists, and is not a recording\nGive another file to --out.")]
    Occupied(PathBuf),
    #[error("cannot publish: {0}")]
    Publish(io::Error),
}

pub struct Recorder {
    listener: TcpListener,
    address: SocketAddr,
    proxy: Arc<Proxy>,
    relay: Option<Relay>,
    journal: Journal,
}

impl Recorder {
    /// Takes the port and opens the file. `warn` is told of trouble with the file or the broker; forwarding goes on.
    pub async fn bind(options: Options, warn: impl Fn(&str) + Send + 'static) -> Result<Self, Error> {
        if !(options.sample > 0.0 && options.sample <= 1.0) {
            return Err(Error::Sample(options.sample));
        }
        let refused = |source| Error::Listen { address: options.listen.clone(), source };
        let listener = TcpListener::bind(&options.listen).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let is_ours = |other: &SocketAddr| {
            *other == address
                || other.port() == address.port() && other.ip().is_loopback() && address.ip().is_unspecified()
        };
        if options.target.url().socket_addrs(|| None).is_ok_and(|addresses| addresses.iter().any(is_ours)) {
            return Err(Error::Loop(address));
        }
        let journal = Journal::open(&options, warn)?;
        let proxy = Arc::new(Proxy::new(options.target, journal.inbox()));
        Ok(Self { listener, address, proxy, relay: options.relay, journal })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` is ready, lets the exchanges under way finish, and writes what is left.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<Summary, Error> {
        let (closing, told) = watch::channel(());
        let mut connections = JoinSet::new();
        tokio::pin!(stop);
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept() => match accepted {
                    Ok((stream, peer)) => drop(match &self.relay {
                        Some(relay) => connections.spawn(relay(stream, peer.ip(), self.journal.inbox())),
                        None => connections.spawn(self.proxy.clone().serve(stream, peer.ip(), told.clone())),
                    }),
                    // Most likely out of file descriptors, which closing connections will give back.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
            }
        }
        drop((self.listener, closing));
        let finished = async { while connections.join_next().await.is_some() {} };
        if tokio::time::timeout(GRACE, finished).await.is_err() {
            connections.shutdown().await;
        }
        self.journal.close()
    }
}
