//! Reads both versions of Bolt's frames, and writes version 1, which every server accepts.

use std::io;

use spanfuzz_ir::Text;
use tokio::io::{AsyncRead, AsyncReadExt};

/// The maximum length of a frame's content.
pub const MAX_CONTENT: usize = 16 << 20;

/// The ID of the Hessian 2 serialiser.
pub const HESSIAN: u8 = 1;

/// The lengths of the class name and of the header are Java `short`s.
const MAX_PART: usize = i16::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Request { expects_response: bool },
    Response { status: u16 },
    Heartbeat,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub kind: Kind,
    pub id: u32,
    pub serialiser: u8,
    pub class: Text,
    pub header: Vec<(Text, Text)>,
    pub content: Vec<u8>,
}

/// Encodes a request that expects a response within `timeout_ms`. Fails if a part is too long.
pub fn request<'a>(
    id: u32,
    timeout_ms: i32,
    class: &[u8],
    entries: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    content: &[u8],
) -> Result<Vec<u8>, &'static str> {
    let mut header = Vec::new();
    for text in entries.flat_map(<[_; 2]>::from) {
        header.extend((text.len() as u32).to_be_bytes());
        header.extend(text);
    }
    if class.len().max(header.len()) > MAX_PART || content.len() > MAX_CONTENT {
        return Err("the header is longer than 32,767 bytes, or the content than 16 MiB");
    }
    // These are the protocol version, the type (request), the command (RPC request) and the command's version.
    let prefix = [1, 1, 0, 1, 1];
    let lengths = [class.len() as u16, header.len() as u16].map(u16::to_be_bytes);
    let parts: [&[u8]; 9] = [
        &prefix,
        &id.to_be_bytes(),
        &[HESSIAN],
        &timeout_ms.to_be_bytes(),
        lengths.as_flattened(),
        &(content.len() as u32).to_be_bytes(),
        class,
        &header,
        content,
    ];
    Ok(parts.concat())
}

/// Reads a frame from a stream. `taken` keeps every byte that was read, even if the frame is invalid.
pub struct Reader<'a, S> {
    pub stream: &'a mut S,
    pub taken: Vec<u8>,
}

impl<'a, S: AsyncRead + Unpin> Reader<'a, S> {
    pub fn new(stream: &'a mut S) -> Self {
        Self { stream, taken: Vec::new() }
    }

    pub async fn frame(&mut self) -> io::Result<Frame> {
        let is_version_2 = match self.number(1).await? {
            version @ (1 | 2) => version == 2,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        let revision = self.number(is_version_2.into()).await?;
        let (direction, command) = (self.number(1).await?, self.number(2).await?);
        self.take(1).await?;
        let (id, serialiser) = (self.number(4).await?, self.number(1).await? as u8);
        let switches = self.number(is_version_2.into()).await?;
        let status_or_timeout = self.number(if direction == 0 { 2 } else { 4 }).await?;
        let kind = match (direction, command) {
            (_, 0) => Kind::Heartbeat,
            (0, _) => Kind::Response { status: status_or_timeout as u16 },
            _ => Kind::Request { expects_response: direction == 1 },
        };
        let lengths = [self.number(2).await?, self.number(2).await?, self.number(4).await?];
        let [class, header, content] = lengths.map(|length| length as usize);
        if direction > 2 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        if content > MAX_CONTENT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let class = self.take(class).await?.into();
        let header = entries(self.take(header).await?).unwrap_or_default();
        let content = self.take(content).await?.into();
        let has_checksum = revision == 2 && switches & 1 == 1;
        self.take(if has_checksum { 4 } else { 0 }).await?;
        Ok(Frame { kind, id, serialiser, class, header, content })
    }

    async fn number(&mut self, width: usize) -> io::Result<u32> {
        Ok(self.take(width).await?.iter().fold(0, |number, &byte| number << 8 | u32::from(byte)))
    }

    async fn take(&mut self, length: usize) -> io::Result<&[u8]> {
        let start = self.taken.len();
        if (&mut *self.stream).take(length as u64).read_to_end(&mut self.taken).await? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(&self.taken[start..])
    }
}

/// Parses a header in SOFARPC's format. Bolt leaves the format to the service, so this returns `None` for any other.
fn entries(mut header: &[u8]) -> Option<Vec<(Text, Text)>> {
    fn text(header: &mut &[u8]) -> Option<Text> {
        // A length of -1 means null.
        let length = i32::from_be_bytes(header.split_off(..4)?.try_into().ok()?).max(0);
        header.split_off(..length as usize).map(Text::from)
    }
    let mut entries = Vec::new();
    while !header.is_empty() {
        entries.push((text(&mut header)?, text(&mut header)?));
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_reads_back_and_a_damaged_one_keeps_its_bytes() {
        let bytes = request(7, 900, b"a.B", [(&b"key"[..], &b""[..])].into_iter(), b"N").unwrap();
        let frame = Reader::new(&mut &bytes[..]).frame().await.unwrap();
        assert_eq!((frame.kind, frame.id), (Kind::Request { expects_response: true }, 7));
        assert_eq!((frame.class, frame.header), ("a.B".into(), vec![("key".into(), "".into())]));

        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut damaged = bytes.clone();
            for _ in 0..rng.usize(1..4) {
                damaged[rng.usize(..bytes.len())] = rng.u8(..) >> rng.u8(..8);
            }
            let mut rest = &damaged[..];
            let mut reader = Reader::new(&mut rest);
            let _ = reader.frame().await;
            assert_eq!([&reader.taken[..], rest].concat(), damaged);
        }
    }
}
