//! A TCP or TLS connection to the target, for the client of any protocol.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::{Error, Target};

/// A plain connection, or one with TLS.
pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

impl Target {
    /// Connects, with TLS if the scheme requires it, and offers the protocols in `alpn`. `limit` applies to the
    /// connection and to the handshake separately.
    pub async fn connect(&self, alpn: &[&str], limit: Duration) -> Result<Stream, Error> {
        let host = self.host();
        let url = self.to_string();
        let socket = (within(limit, TcpStream::connect((host.as_str(), self.port()))).await)
            .and_then(|socket| socket.set_nodelay(true).map(|()| socket))
            .map_err(|source| Error::Connect { url: url.clone(), source })?;
        if !self.is_secure() {
            return Ok(Stream::Left(socket));
        }
        let name = ServerName::try_from(host).map_err(|error| Error::Tls(error.to_string()))?;
        let mut config = self.tls().clone();
        if !alpn.is_empty() {
            Arc::make_mut(&mut config).alpn_protocols = alpn.iter().map(|&name| name.into()).collect();
        }
        let handshake = within(limit, TlsConnector::from(config).connect(name, socket));
        Ok(Stream::Right(Box::new(handshake.await.map_err(|source| Error::Handshake { url, source })?)))
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await?
}

/// Returns true if an idle connection is still open and has received no unexpected data. That case costs no system
/// call. After false, a byte may have been consumed, so the connection must be dropped.
pub fn is_quiet(stream: &Stream) -> bool {
    let socket = match stream {
        Stream::Left(socket) => socket,
        Stream::Right(tls) => tls.get_ref().0,
    };
    socket.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}
