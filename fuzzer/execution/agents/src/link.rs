//! A link is one connection to one agent. After the handshake, it carries the agent's reports and the fuzzer's
//! commands.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use spanfuzz_transport::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::frame::{self, Frame, Malformed, PREAMBLE};
use crate::tls::Trust;
use crate::{Cause, Peer, Settings};

pub const TIMEOUT: Duration = Duration::from_secs(5);
const WRONG_TOKEN: u8 = 1;
const WRONG_USER: u8 = 3;

/// How a peer that requires TLS responds to plain text: an agent says so, and a proxy sends a TLS alert.
const TLS_REQUIRED: [&[u8]; 2] = [b"SPANFUZZ TLS", b"\x15\x03"];

pub struct Link {
    socket: Stream,
    buffer: Vec<u8>,
    used: usize,
}

impl Link {
    /// Connects and subscribes. `tls` includes the host name that the certificate must be valid for.
    pub async fn open(
        address: SocketAddr,
        tls: Option<(&Trust, &str)>,
        prefix: u64,
        settings: &Settings,
    ) -> Result<(Self, Peer), Cause> {
        let socket = timeout(TIMEOUT, TcpStream::connect(address)).await.map_err(io::Error::from)??;
        socket.set_nodelay(true)?;
        let socket = match tls {
            Some((trust, host)) => Stream::Right(Box::new(in_time(trust.handshake(host, socket)).await??)),
            None => Stream::Left(socket),
        };
        let mut link = Self { socket, buffer: Vec::new(), used: 0 };
        match in_time(link.subscribe(prefix, settings)).await?? {
            Frame::Hello { service, language, edges, build } => {
                // The empty name is reserved for what the fuzzer observes itself.
                let service = if service.is_empty() { "service".into() } else { service };
                Ok((link, Peer { address, service, language, build, edges, dropped: 0, skipped: 0 }))
            }
            Frame::Refusal { code: WRONG_TOKEN, .. } => Err(Cause::Token),
            Frame::Refusal { code: WRONG_USER, message } => Err(Cause::User(message)),
            Frame::Refusal { message, .. } => Err(Cause::Rejected(message)),
            _ => Err(Malformed::NoHello.into()),
        }
    }

    /// The token is sent only after the peer has identified itself as an agent with the same protocol version.
    async fn subscribe(&mut self, prefix: u64, settings: &Settings) -> Result<Frame, Cause> {
        self.send(PREAMBLE).await?;
        while self.buffer.len() < 64 && !self.buffer.contains(&b'\n') {
            match self.fill().await {
                Err(cause) if self.buffer.is_empty() => return Err(cause),
                Err(_) => break,
                Ok(()) => {}
            }
        }
        if TLS_REQUIRED.iter().any(|start| self.buffer.starts_with(start)) {
            return Err(Cause::OnlyTls);
        }
        if !self.buffer.starts_with(PREAMBLE) {
            let line = self.buffer.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
            let version =
                line.strip_prefix(b"SPANFUZZ ").and_then(|rest| str::from_utf8(rest).ok()?.parse().ok());
            let not_an_agent = || Cause::NotAnAgent(line[..line.len().min(64)].to_vec());
            return Err(version.filter(|&version| version != 1).map_or_else(not_an_agent, Cause::Version));
        }
        self.used = PREAMBLE.len();
        self.send(&frame::subscribe(prefix, &settings.token, settings.linger.as_millis() as u64)).await?;
        self.receive().await
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<(), Cause> {
        let sent = async {
            self.socket.write_all(frame).await?;
            self.socket.flush().await
        };
        Ok(in_time(sent).await??)
    }

    /// Returns the next frame of a known type. This is cancellation safe.
    pub async fn receive(&mut self) -> Result<Frame, Cause> {
        loop {
            match self.buffered()? {
                Some(frame) => return Ok(frame),
                None => self.fill().await?,
            }
        }
    }

    /// Returns the next frame of a known type, if it is already in the buffer.
    pub fn buffered(&mut self) -> Result<Option<Frame>, Malformed> {
        while let Some((frame, length)) = frame::decode(&self.buffer[self.used..])? {
            self.used += length;
            if frame != Frame::Unknown {
                return Ok(Some(frame));
            }
        }
        Ok(None)
    }

    async fn fill(&mut self) -> Result<(), Cause> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        self.buffer.reserve(256 << 10);
        match self.socket.read_buf(&mut self.buffer).await {
            Ok(1..) => Ok(()),
            _ if !self.buffer.is_empty() => Err(Malformed::Truncated.into()),
            Ok(0) => Err(Cause::Closed),
            // A process that exits does not send TLS's close notification.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(Cause::Closed),
            Err(error) => Err(error.into()),
        }
    }
}

async fn in_time<T>(work: impl Future<Output = T>) -> Result<T, Cause> {
    timeout(TIMEOUT, work).await.map_err(|_| Cause::Timeout)
}
