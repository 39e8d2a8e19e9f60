//! Whole packets on a stream, and what the broker's packets say.

use std::io;

use mqtt_proto::{v3, v5};
use spanfuzz_ir::http::Response;
use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// 3.1.1.
    V3,
    V5,
}

/// The bytes of a packet's fixed header, and the count of those that follow it.
pub async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<(Vec<u8>, usize)> {
    let (mut head, mut length) = (vec![stream.read_u8().await?], 0);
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
    let (mut packet, length) = read_head(stream).await?;
    if length > limit {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let head = packet.len();
    packet.resize(head + length, 0);
    stream.read_exact(&mut packet[head..]).await?;
    Ok(packet)
}

/// A reason code of version 5, which has one for all that 3.1.1 can say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(pub u8);

impl Reason {
    pub const SUCCESS: Self = Self(0);
    pub const WRONG_VERSION: Self = Self(0x84);

    /// The reason in a CONNACK of either version: a broker that lacks version 5 says so in its own.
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

    pub fn is_refusal(self) -> bool {
        self.0 >= 0x80
    }

    /// As HTTP would put it. None is a 500: the broker is not the service.
    pub fn response(self) -> Response {
        let (status, meaning) = match self.0 {
            0x00 => (200, ""),
            0x10 => (404, "no subscriber matches the topic"),
            0x86 => (401, "the broker wants another user name or password"),
            0x87 | 0x8a => (403, "the broker does not authorise this"),
            0x88 | 0x89 | 0x8b | 0x96 | 0x97 | 0x9f => (429, "the broker is busy, or a quota is spent"),
            0x95 => (413, "the packet is too large for the broker"),
            code => return refusal(&format!("the broker refused with reason code {code:#04x}")),
        };
        Response { status, headers: Vec::new(), body: meaning.into() }
    }
}

pub fn refusal(why: &str) -> Response {
    Response { status: 400, headers: Vec::new(), body: why.into() }
}
