//! A TCP or TLS connection to the target, for the client of any protocol.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::{Error, Target};

pub enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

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
            return Ok(Stream::Plain(socket));
        }
        let name = ServerName::try_from(host).map_err(|error| Error::Tls(error.to_string()))?;
        let mut config = self.tls().clone();
        if !alpn.is_empty() {
            Arc::make_mut(&mut config).alpn_protocols = alpn.iter().map(|&name| name.into()).collect();
        }
        let handshake = within(limit, TlsConnector::from(config).connect(name, socket));
        Ok(Stream::Tls(Box::new(handshake.await.map_err(|source| Error::Handshake { url, source })?)))
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    timeout(limit, work).await?
}

impl Stream {
    /// Returns true if an idle connection is still open and has received no unexpected data. That case costs no
    /// system call. After false, a byte may have been consumed, so the connection must be dropped.
    pub fn is_quiet(&self) -> bool {
        let socket = match self {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream.get_ref().0,
        };
        socket.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn writer(self: Pin<&mut Self>) -> Pin<&mut (dyn AsyncWrite + Unpin)> {
        Pin::new(match self.get_mut() {
            Self::Plain(socket) => socket,
            Self::Tls(stream) => stream,
        })
    }
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        match self.get_mut() {
            Self::Plain(socket) => Pin::new(socket).poll_read(cx, buffer),
            Self::Tls(stream) => Pin::new(stream).poll_read(cx, buffer),
        }
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.writer().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.writer().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.writer().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.writer().poll_shutdown(cx)
    }
}
