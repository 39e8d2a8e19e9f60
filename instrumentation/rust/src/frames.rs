//! The frames of the agent protocol, as `instrumentation/protocol/README.md` specifies them.

use std::io::{self, ErrorKind, Read};

pub const PREAMBLE: &[u8; 11] = b"SPANFUZZ 1\n";
pub const MAX_MESSAGE: usize = 2 << 10;
pub const MAX_STACK: usize = 16 << 10;
const MAX_COMMAND: usize = 4096;

/// A frame from the fuzzer.
#[derive(Debug, PartialEq)]
pub enum Command {
    Subscribe { prefix: u64, token: Vec<u8>, linger_ms: u64 },
    Sync { serial: u64 },
    Describe { constants: bool, keys: bool, total: bool, health: bool },
    Expect { digest: u64, serial: u64, flags: u8 },
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    WrongToken,
    TooManySubscribers,
    ForeignPeer,
    UnknownPeer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub file: &'static str,
    pub function: &'static str,
    pub line: u32,
    pub column: u32,
    pub ordinal: u32,
    pub implicit: bool,
}

/// Something that keeps the agent from attributing work.
pub struct Gap<'a> {
    pub kind: u8,
    pub name: &'a str,
    pub count: u64,
    pub advice: &'a str,
}

pub struct Report {
    pub serial: u64,
    pub call: u64,
    pub span: u64,
    pub flags: u8,
    pub status: u16,
    pub work: Work,
}

impl Report {
    pub const MORE: u8 = 1;
    pub const LATE: u8 = 2;
}

/// What a span did.
#[derive(Default)]
pub struct Work {
    pub edges: Vec<Hit>,
    pub calls: Vec<Call>,
    pub logs: Vec<Log>,
    pub panics: Vec<Panic>,
    pub comparisons: Comparisons,
    pub payloads: Vec<Payload>,
    pub error_site: Option<ErrorSite>,
    pub requirements: Vec<Requirement>,
    /// The digests of the queries that returned a row.
    pub found_rows: Vec<u64>,
}

#[derive(PartialEq)]
pub struct Requirement {
    pub kind: u8,
    pub value: String,
    pub expected: String,
}

/// An edge's index, and how often it ran.
pub type Hit = (u32, u8);

pub struct Call {
    pub id: u64,
    pub ack: u64,
    pub protocol: &'static str,
    pub operation: String,
    pub status: u16,
    pub error: String,
}

/// An error log. Rust's loggers have no higher level.
pub struct Log {
    pub message: String,
    pub file: String,
    pub line: u32,
}

pub struct Panic {
    pub message: String,
    pub stack: String,
}

pub struct ErrorSite {
    pub status: u16,
    pub edges_before: usize,
    pub stack: String,
}

/// The bodies of a call.
#[derive(Default)]
pub struct Payload {
    pub call: u64,
    pub served: bool,
    pub protocol: &'static str,
    pub operation: String,
    pub request: Content,
    pub response: Content,
}

#[derive(Default)]
pub struct Content {
    pub media_type: String,
    pub bytes: Vec<u8>,
}

/// The comparisons are kept in their wire format, so that adding one needs no allocation.
#[derive(Default)]
pub struct Comparisons {
    pub count: usize,
    items: Frames,
}

impl Comparisons {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { count: 0, items: Frames(Vec::with_capacity(bytes)) }
    }

    pub fn has_room(&self, left: &[u8], right: &[u8]) -> bool {
        const OTHER_FIELDS: usize = 16;
        self.items.0.len() + OTHER_FIELDS + left.len() + right.len() <= self.items.0.capacity()
    }

    pub fn push(&mut self, site: u32, kind: u8, left: &[u8], right: &[u8]) {
        self.items.uint(site).byte(kind).text(left).text(right);
        self.count += 1;
    }

    /// Takes the comparisons out, and keeps the buffer's capacity for the next ones.
    pub fn take(&mut self) -> Self {
        let items = Frames(self.items.0.clone());
        self.items.0.clear();
        Self { count: std::mem::take(&mut self.count), items }
    }
}

/// Cuts `text` to at most `limit` bytes.
pub fn cut(mut text: String, limit: usize) -> String {
    text.truncate(text.floor_char_boundary(limit));
    text.shrink_to(limit);
    text
}

impl Command {
    pub fn read(link: &mut impl Read) -> io::Result<Self> {
        let length = u32::from_be_bytes(read_array(link)?) as usize;
        if !(1..=MAX_COMMAND).contains(&length) {
            return Err(ErrorKind::InvalidData.into());
        }
        let mut frame = vec![0; length];
        link.read_exact(&mut frame)?;
        let body = &mut &frame[1..];
        Ok(match frame[0] {
            0x01 => {
                let prefix = u64::from_be_bytes(read_array(body)?);
                let length = usize::try_from(read_uint(body)?).unwrap_or(usize::MAX);
                let token = body.split_off(..length).ok_or(ErrorKind::UnexpectedEof)?.to_vec();
                Self::Subscribe { prefix, token, linger_ms: read_uint(body)? }
            }
            0x02 => Self::Sync { serial: read_uint(body)? },
            0x03 => {
                let [what] = read_array(body)?;
                Self::Describe {
                    constants: what & 1 != 0,
                    keys: what & 2 != 0,
                    total: what & 4 != 0,
                    health: what & 8 != 0,
                }
            }
            0x04 => {
                let digest = read_array(body)?;
                let serial = read_array(body)?;
                let [flags] = read_array(body)?;
                Self::Expect { digest: u64::from_be_bytes(digest), serial: u64::from_be_bytes(serial), flags }
            }
            _ => Self::Unknown,
        })
    }
}

pub fn read_array<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn read_uint(from: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = read_array(from)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(ErrorKind::InvalidData.into())
}

/// A buffer of encoded frames for the fuzzer.
#[derive(Default)]
pub struct Frames(pub Vec<u8>);

impl Frames {
    pub fn hello(&mut self, service: &str, language: &str, edges: usize, build: &str) {
        self.frame(0x81, |out| _ = out.text(service).text(language).uint(edges as u64).text(build));
    }

    pub fn refusal(&mut self, refusal: Refusal) {
        let (code, message) = match refusal {
            Refusal::WrongToken => (1, "wrong token"),
            Refusal::TooManySubscribers => (2, "too many subscribers"),
            Refusal::ForeignPeer => {
                (3, "without SPANFUZZ_TOKEN, it accepts only the service's own user and root")
            }
            Refusal::UnknownPeer => (
                3,
                "without SPANFUZZ_TOKEN, it must know which user is connecting, and this system does not tell",
            ),
        };
        self.frame(0x82, |out| _ = out.byte(code).text(message));
    }

    pub fn keys(&mut self, keys: &[(u32, &Key)]) {
        self.frame(0x83, |out| {
            out.uint(keys.len() as u64);
            for (index, key) in keys {
                out.uint(*index).text(key.file).text(key.function);
                out.uint(key.line).uint(key.column).uint(key.ordinal);
            }
            let implicit: Vec<_> = keys.iter().filter(|(_, key)| key.implicit).collect();
            if !implicit.is_empty() {
                out.list(&implicit, |out, (index, _)| _ = out.uint(*index));
            }
        });
    }

    pub fn report(&mut self, report: &Report) {
        let Work { edges, calls, logs, panics, comparisons, payloads, error_site, requirements, found_rows } =
            &report.work;
        self.frame(0x84, |out| {
            out.id(report.serial).id(report.call).id(report.span).byte(report.flags).uint(report.status);
            if !edges.is_empty() {
                out.sized(1, |out| out.hits(edges));
            }
            out.section(2, calls, |out, call| {
                out.id(call.id).id(call.ack).text(call.protocol).text(&call.operation);
                out.uint(call.status).text(&call.error);
            });
            out.section(3, logs, |out, log| {
                _ = out.byte(2).text(&log.message).text(&log.file).uint(log.line)
            });
            out.section(4, panics, |out, panic| _ = out.text(&panic.message).text(&panic.stack));
            if comparisons.count > 0 {
                out.sized(5, |out| out.uint(comparisons.count as u64).0.extend(&comparisons.items.0));
            }
            out.section(6, payloads, |out, payload| {
                out.id(payload.call)
                    .byte(payload.served.into())
                    .text(payload.protocol)
                    .text(&payload.operation);
                for content in [&payload.request, &payload.response] {
                    out.text(&content.media_type).text(&content.bytes);
                }
            });
            out.section(7, error_site.as_slice(), |out, site| {
                out.uint(site.status).uint(site.edges_before as u64).text(&site.stack);
            });
            out.section(10, requirements, |out, it| _ = out.byte(it.kind).text(&it.value).text(&it.expected));
            out.section(11, found_rows, |out, digest| _ = out.id(*digest));
        });
    }

    pub fn constants(&mut self, file: &[u8], strings: &[&[u8]], integers: &[&[u8]]) {
        self.frame(0x86, |out| _ = out.uint(1_u8).text(file).texts(strings).texts(integers));
    }

    pub fn records(&mut self, name: &[u8], (fields, types): (&[&[u8]], &[&[u8]])) {
        self.frame(0x89, |out| _ = out.uint(1_u8).text(name).texts(fields).texts(types));
    }

    pub fn routes(&mut self, group: &[u8], operation: &[u8], query: &[&[u8]], body: &[u8]) {
        self.frame(0x8b, |out| _ = out.uint(1_u8).text(group).text(operation).texts(query).text(body));
    }

    pub fn enums(&mut self, name: &[u8], members: &[&[u8]]) {
        self.frame(0x87, |out| _ = out.uint(1_u8).text(name).texts(members));
    }

    pub fn total(&mut self, indices: &[u32]) {
        self.frame(0x88, |out| out.list(indices, |out, index| _ = out.uint(*index)));
    }

    pub fn health(&mut self, gaps: &[Gap]) {
        self.frame(0x8a, |out| {
            out.list(gaps, |out, gap| _ = out.byte(gap.kind).text(gap.name).uint(gap.count).text(gap.advice))
        });
    }

    pub fn synced(&mut self, serial: u64, dropped: u64, edges: usize, skipped: usize) {
        self.frame(0x85, |out| _ = out.uint(serial).uint(dropped).uint(edges as u64).uint(skipped as u64));
    }

    fn frame(&mut self, kind: u8, body: impl FnOnce(&mut Self)) {
        let start = self.0.len();
        self.0.extend([0, 0, 0, 0, kind]);
        body(self);
        let length = (self.0.len() - start - 4) as u32;
        self.0[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }

    fn section<T>(&mut self, kind: u8, items: &[T], item: impl Fn(&mut Self, &T)) {
        if !items.is_empty() {
            self.sized(kind, |out| out.list(items, item));
        }
    }

    fn sized(&mut self, kind: u8, content: impl FnOnce(&mut Self)) {
        let start = self.byte(kind).0.len();
        content(self);
        // The length is only known now, so it is appended and then rotated to the front.
        let length = self.0.len() - start;
        self.uint(length as u64).0[start..].rotate_left(length);
    }

    fn list<T>(&mut self, items: &[T], item: impl Fn(&mut Self, &T)) {
        self.uint(items.len() as u64);
        for each in items.iter() {
            item(self, each);
        }
    }

    fn texts(&mut self, texts: &[&[u8]]) -> &mut Self {
        self.list(texts, |out, text| _ = out.text(text));
        self
    }

    /// Most of the bytes that an agent sends are written here, so the space is reserved once.
    fn hits(&mut self, edges: &[Hit]) {
        const LONGEST: usize = 6;
        let mut end = self.uint(edges.len() as u64).0.len();
        self.0.resize(end + LONGEST * edges.len(), 0);
        let room = &mut self.0[..];
        for &(mut index, hits) in edges {
            while index >= 0x80 {
                room[end] = index as u8 | 0x80;
                (index, end) = (index >> 7, end + 1);
            }
            room[end..end + 2].copy_from_slice(&[index as u8, hits]);
            end += 2;
        }
        self.0.truncate(end);
    }

    fn byte(&mut self, byte: u8) -> &mut Self {
        self.0.push(byte);
        self
    }

    fn id(&mut self, id: u64) -> &mut Self {
        self.0.extend(id.to_be_bytes());
        self
    }

    fn uint(&mut self, value: impl Into<u64>) -> &mut Self {
        let mut value = value.into();
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.byte(value as u8)
    }

    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.uint(text.as_ref().len() as u64).0.extend(text.as_ref());
        self
    }
}

#[cfg(test)]
pub mod tests;
