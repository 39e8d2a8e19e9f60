//! One connection to one agent: the handshake, then frames in and Syncs out.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::frame::{self, Frame, Malformed, PREAMBLE};
use crate::{Peer, Settings};

const PATIENCE: Duration = Duration::from_secs(5);
const WRONG_TOKEN: u8 = 1;

/// Why an agent cannot be used.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub address: String,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("it is not HOST:PORT")]
    Address,
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it closed the link")]
    Closed,
    #[error("it did not answer within {} seconds", PATIENCE.as_secs())]
    Silent,
    #[error("it answered \"{}\"", .0.escape_ascii())]
    Foreign(Vec<u8>),
    #[error("it speaks version {0} of the protocol, and this spanfuzz speaks version 1")]
    Version(u32),
    #[error("wrong token")]
    Token,
    #[error("{}", .0.escape_debug())]
    Refused(String),
    #[error("{0}")]
    Malformed(#[from] Malformed),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { address, cause } = self;
        const REBUILD: &str = "Build the service with this spanfuzz, so that both have the same version.";
        match cause {
            Cause::Address => {
                write!(f, "`{address}` is no agent's address: {cause}\nGive one such as 127.0.0.1:7701.")
            }
            Cause::Io(_) | Cause::Closed => write!(
                f,
                "no agent answers at {address}: {cause}\n\
                 The service may have been built or started without its agent.\n\
                 Start it with SPANFUZZ_LISTEN={address}, or leave out --agent to fuzz without coverage."
            ),
            Cause::Silent | Cause::Foreign(_) => write!(
                f,
                "what listens at {address} is no agent: {cause}\n\
                 --agent takes the address in the service's SPANFUZZ_LISTEN, not the service's own port."
            ),
            Cause::Version(_) => write!(f, "the agent at {address} has another version: {cause}\n{REBUILD}"),
            Cause::Token => write!(
                f,
                "the agent at {address} refused the link: {cause}\n\
                 Set SPANFUZZ_TOKEN here to the value that the service was started with."
            ),
            Cause::Refused(_) => write!(f, "the agent at {address} refused the link: {cause}"),
            Cause::Malformed(_) => {
                write!(f, "the agent at {address} breaks the protocol: {cause}\n{REBUILD}")
            }
        }
    }
}

pub struct Link {
    socket: TcpStream,
    buffer: Vec<u8>,
    used: usize,
}

impl Link {
    /// Dials and subscribes.
    pub async fn open(address: SocketAddr, prefix: u64, settings: &Settings) -> Result<(Self, Peer), Cause> {
        let socket = timeout(PATIENCE, TcpStream::connect(address)).await.map_err(io::Error::from)??;
        socket.set_nodelay(true)?;
        let mut link = Self { socket, buffer: Vec::new(), used: 0 };
        let greeting = timeout(PATIENCE, link.greet(prefix, settings)).await.map_err(|_| Cause::Silent)??;
        match greeting {
            Frame::Hello { service, language, edges, build } => {
                // The empty name is kept for what the fuzzer observes itself.
                let service = if service.is_empty() { "service".into() } else { service };
                Ok((link, Peer { address, service, language, build, edges, dropped: 0, skipped: 0 }))
            }
            Frame::Refusal { code: WRONG_TOKEN, .. } => Err(Cause::Token),
            Frame::Refusal { message, .. } => Err(Cause::Refused(message)),
            _ => Err(Malformed::NoHello.into()),
        }
    }

    /// The token is sent only to a peer that has shown itself to be an agent of our version.
    async fn greet(&mut self, prefix: u64, settings: &Settings) -> Result<Frame, Cause> {
        self.socket.write_all(PREAMBLE).await?;
        while self.buffer.len() < 64 && !self.buffer.contains(&b'\n') {
            match self.fill().await {
                Err(cause) if self.buffer.is_empty() => return Err(cause),
                Err(_) => break,
                Ok(()) => {}
            }
        }
        if !self.buffer.starts_with(PREAMBLE) {
            let line = self.buffer.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
            let version =
                line.strip_prefix(b"SPANFUZZ ").and_then(|rest| str::from_utf8(rest).ok()?.parse().ok());
            let foreign = || Cause::Foreign(line[..line.len().min(64)].to_vec());
            return Err(version.filter(|&version| version != 1).map_or_else(foreign, Cause::Version));
        }
        self.used = PREAMBLE.len();
        self.send(&frame::subscribe(prefix, &settings.token, settings.linger.as_millis() as u64)).await?;
        self.receive().await
    }

    pub async fn send(&mut self, frame: &[u8]) -> Result<(), Cause> {
        Ok(timeout(PATIENCE, self.socket.write_all(frame)).await.map_err(|_| Cause::Silent)??)
    }

    /// The next frame of a known type. Nothing is lost if this is cancelled.
    pub async fn receive(&mut self) -> Result<Frame, Cause> {
        loop {
            match self.buffered()? {
                Some(frame) => return Ok(frame),
                None => self.fill().await?,
            }
        }
    }

    /// The next frame of a known type, if it has already been read.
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
            Err(error) => Err(error.into()),
        }
    }
}
