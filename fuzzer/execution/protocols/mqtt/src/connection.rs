//! One session with the broker, which carries one message at a time.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mqtt_proto::{Pid, QoS, v3, v5};
use spanfuzz_ir::http::Request;
use spanfuzz_transport::{Stream, is_quiet};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::Instant;

use crate::packet::{self, Acknowledgement, Reason, Version};

const KEEP_ALIVE_SECONDS: u16 = 60;

/// A session that has been idle for longer is not reused, so keep-alive pings are unnecessary.
const MAX_IDLE: Duration = Duration::from_secs(10);

const MAX_CONNACK: usize = 256 << 10;

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    user: Arc<str>,
    password: Vec<u8>,
}

impl Login {
    /// Reads the credentials from a request's `Authorization: Basic` header.
    pub fn of(request: &Request) -> Option<Self> {
        let (scheme, encoded) = request.header("authorization")?.as_str()?.split_once(' ')?;
        let pair = STANDARD.decode(encoded.trim()).ok()?;
        let colon = pair.iter().position(|&byte| byte == b':')?;
        let user = str::from_utf8(&pair[..colon]).ok()?.into();
        if !scheme.eq_ignore_ascii_case("basic") || pair.len() > u16::MAX.into() {
            return None;
        }
        Some(Self { user, password: pair[colon + 1..].into() })
    }
}

pub struct Connection {
    stream: BufReader<Stream>,
    pub version: Version,
    pub login: Option<Login>,
    last_used: Instant,
}

impl Connection {
    pub fn new(stream: Stream, version: Version, login: Option<Login>) -> Self {
        Self { stream: BufReader::with_capacity(256, stream), version, login, last_used: Instant::now() }
    }

    /// Starts a clean session, which leaves no state at the broker when it ends.
    pub async fn handshake(&mut self) -> io::Result<Reason> {
        // A broker disconnects the older of two sessions with the same client ID, and need not accept an ID of over
        // 23 characters.
        let unique = RandomState::new().hash_one((std::process::id(), SystemTime::now()));
        let name: Arc<str> = format!("spanfuzz{:015x}", unique >> 4).into();
        let (username, password) =
            self.login.clone().map(|login| (login.user, login.password.into())).unzip();
        let connect = match self.version {
            Version::V3 => {
                let plain = v3::Connect::new(name, KEEP_ALIVE_SECONDS);
                v3::Packet::from(v3::Connect { username, password, clean_session: true, ..plain }).encode()
            }
            Version::V5 => {
                let plain = v5::Connect::new(name, KEEP_ALIVE_SECONDS);
                v5::Packet::from(v5::Connect { username, password, clean_start: true, ..plain }).encode()
            }
        };
        self.write(connect.map_err(io::Error::other)?.as_ref()).await?;
        let connack = packet::read(&mut self.stream, MAX_CONNACK).await?;
        Reason::of_connack(&connack).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// Sends a PUBLISH packet, and waits until the broker has accepted or rejected it.
    pub async fn publish(&mut self, packet: &[u8], qos: QoS) -> io::Result<Reason> {
        self.write(packet).await?;
        if qos == QoS::Level0 {
            // QoS 0 has no acknowledgement. A broker handles packets in order, so a ping serves as one.
            self.send(v3::Packet::Pingreq).await?;
        }
        let mut received = Reason::SUCCESS;
        let reason = loop {
            match packet::read_acknowledgement(&mut self.stream).await? {
                Acknowledgement::Final(reason) => break reason,
                Acknowledgement::Received(reason) => received = reason,
                Acknowledgement::Completed => break received,
            }
            if received.is_rejection() {
                break received;
            }
            self.send(v3::Packet::Pubrel(Pid::default())).await?;
        };
        self.last_used = Instant::now();
        Ok(reason)
    }

    pub fn is_usable(&self) -> bool {
        self.last_used.elapsed() < MAX_IDLE && is_quiet(self.stream.get_ref())
    }

    /// Sends a packet that has the same encoding in both versions.
    async fn send(&mut self, packet: v3::Packet) -> io::Result<()> {
        self.write(packet.encode().map_err(io::Error::other)?.as_ref()).await
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }
}
