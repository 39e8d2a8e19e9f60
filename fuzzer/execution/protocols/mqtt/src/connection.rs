//! One session with the broker, which carries one message at a time.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mqtt_proto::{Pid, QoS, v3, v5};
use spanfuzz_ir::http::Request;
use spanfuzz_transport::Stream;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::Instant;

use crate::packet::{self, Reason, Version};

const KEEP_ALIVE_SECONDS: u16 = 60;

/// A session that was idle for longer is not used again, so none needs pings to stay alive.
const MAX_IDLE: Duration = Duration::from_secs(10);

/// A session subscribes to nothing, so all that it is sent is short.
const MAX_REPLY: usize = 256 << 10;

#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    user: Arc<str>,
    password: Vec<u8>,
}

impl Login {
    /// The credentials in a request's `Authorization: Basic`.
    pub fn of(request: &Request) -> Option<Self> {
        let (scheme, encoded) = request.header("authorization")?.as_str()?.split_once(' ')?;
        let pair = STANDARD.decode(encoded.trim()).ok()?;
        let colon = pair.iter().position(|&byte| byte == b':')?;
        let user = str::from_utf8(&pair[..colon]).ok()?.into();
        (scheme.eq_ignore_ascii_case("basic") && pair.len() <= u16::MAX.into())
            .then(|| Self { user, password: pair[colon + 1..].into() })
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

    /// Starts a clean session, which leaves nothing at the broker when it ends.
    pub async fn greet(&mut self) -> io::Result<Reason> {
        // A broker ends the older of two sessions with one name, and need take no name over 23 characters.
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
        let connack = packet::read(&mut self.stream, MAX_REPLY).await?;
        Reason::of_connack(&connack).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// Sends a PUBLISH packet, and waits until the broker has taken or refused it.
    pub async fn publish(&mut self, packet: &[u8], qos: QoS) -> io::Result<Reason> {
        self.write(packet).await?;
        if qos == QoS::Level0 {
            // Nothing acknowledges it, but a broker answers in order.
            self.send(v3::Packet::Pingreq).await?;
        }
        let mut received = Reason::SUCCESS;
        let reason = loop {
            // An acknowledgement of 3.1.1 reads as one of version 5 that gives no reason.
            match v5::Packet::decode(&packet::read(&mut self.stream, MAX_REPLY).await?) {
                Ok(Some(v5::Packet::Puback(ack))) => break Reason(ack.reason_code as u8),
                Ok(Some(v5::Packet::Pubrec(ack))) => received = Reason(ack.reason_code as u8),
                Ok(Some(v5::Packet::Pubcomp(_) | v5::Packet::Pingresp)) => break received,
                Ok(Some(v5::Packet::Disconnect(end))) => break Reason((end.reason_code as u8).max(0x80)),
                _ => return Err(io::ErrorKind::InvalidData.into()),
            }
            if received.is_refusal() {
                break received;
            }
            self.send(v3::Packet::Pubrel(Pid::default())).await?;
        };
        self.last_used = Instant::now();
        Ok(reason)
    }

    pub fn is_usable(&self) -> bool {
        self.last_used.elapsed() < MAX_IDLE && self.stream.get_ref().is_quiet()
    }

    /// For the packets that are the same in both versions.
    async fn send(&mut self, packet: v3::Packet) -> io::Result<()> {
        self.write(packet.encode().map_err(io::Error::other)?.as_ref()).await
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }
}
