//! Reads packets from a stream, and interprets the broker's reason codes.

use std::io;

use mqtt_proto::{v3, v5};
use spanfuzz_ir::http::Response;
use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// MQTT 3.1.1.
    V3,
    V5,
}

/// Returns the bytes of a packet's fixed header, and the length of the rest of the packet.
pub async fn read_fixed_header(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(Vec<u8>, usize)> {
    let mut head = vec![stream.read_u8().await?];
    let mut length = 0;
    for shift in [0, 7, 14, 21] {
        let byte = stream.read_u8().await?;
        head.push(byte);
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok((head, length));
        }
    }
    Err(io::ErrorKind::InvalidData.into())
}

pub async fn read(stream: &mut (impl AsyncRead + Unpin), limit: usize) -> io::Result<Vec<u8>> {
    let (mut packet, length) = read_fixed_header(stream).await?;
    if length > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let head = packet.len();
    packet.resize(head + length, 0);
    stream.read_exact(&mut packet[head..]).await?;
    Ok(packet)
}

/// What a broker sends in reply to a PUBLISH, a PUBREL or a ping.
#[derive(Debug, PartialEq, Eq)]
pub enum Acknowledgement {
    /// A PUBACK or a DISCONNECT.
    Final(Reason),
    /// A PUBREC.
    Received(Reason),
    /// A PUBCOMP or a PINGRESP.
    Completed,
}

/// Reads the reason code directly and skips the rest, however long. Brokers use codes that the specification does
/// not list for a packet, such as Mosquitto's "packet too large" in a PUBACK, and a strict decoder rejects those.
pub async fn read_acknowledgement(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Acknowledgement> {
    let (head, length) = read_fixed_header(stream).await?;
    // A packet that ends before its reason code, as all of 3.1.1 do, means success.
    let mut start = [0; 3];
    let kept = length.min(start.len());
    stream.read_exact(&mut start[..kept]).await?;
    let acknowledgement = match (head[0], length) {
        (0x40, 2..) => Acknowledgement::Final(Reason(start[2])),
        (0x50, 2..) => Acknowledgement::Received(Reason(start[2])),
        (0x70, 2..) | (0xd0, 0) => Acknowledgement::Completed,
        (0xe0, _) => Acknowledgement::Final(Reason(start[0].max(0x80))),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    };
    if length > kept {
        tokio::io::copy(&mut stream.take((length - kept) as u64), &mut tokio::io::sink()).await?;
    }
    Ok(acknowledgement)
}

/// An MQTT 5 reason code. Every return code of 3.1.1 maps to one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

impl Reason {
    pub const SUCCESS: Self = Self(0);
    pub const WRONG_VERSION: Self = Self(0x84);

    /// Reads the reason from a CONNACK of either version. A broker without MQTT 5 says so in a 3.1.1 packet.
    pub fn of_connack(packet: &[u8]) -> Option<Self> {
        if let Ok(Some(v5::Packet::Connack(connack))) = v5::Packet::decode(packet) {
            return Some(Self(connack.reason_code as u8));
        }
        let Ok(Some(v3::Packet::Connack(connack))) = v3::Packet::decode(packet) else { return None };
        Some(match connack.code as u8 {
            0 => Self::SUCCESS,
            1 => Self::WRONG_VERSION,
            2 => Self(0x85),
            3 => Self(0x88),
            _ => Self(0x86),
        })
    }

    pub fn is_rejection(self) -> bool {
        self.0 >= 0x80
    }

    /// Converts the reason to an HTTP response. The status is never 500, since the broker is not the service under
    /// test.
    pub fn response(self) -> Response {
        let (status, meaning) = match self.0 {
            0x00 => (200, ""),
            0x10 => (404, "no subscriber matches the topic"),
            0x86 => (401, "the broker rejected the user name or password"),
            0x87 | 0x8a => (403, "the broker does not authorise this"),
            0x88 | 0x89 | 0x8b | 0x96 | 0x97 | 0x9f => (429, "the broker is busy, or a quota is exceeded"),
            0x95 => (413, "the packet is too large for the broker"),
            code => return rejection(&format!("the broker rejected it with reason code {code:#04x}")),
        };
        Response { status, headers: Vec::new(), body: meaning.into() }
    }
}

pub fn rejection(why: &str) -> Response {
    Response { status: 400, headers: Vec::new(), body: why.into() }
}
