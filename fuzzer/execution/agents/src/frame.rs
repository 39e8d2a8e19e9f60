//! Encodes and decodes frames. An agent may send anything, so no allocation is sized by a length that it merely claims.

use spanfuzz_observation::{
    Body, Call, Comparison, ComparisonKind, Constants, DescribeRequest, EdgeKey, EnumSet, ErrorSite, Level,
    Log, Panic, Payload, RecordType, Requirement, RequirementKind, Route,
};

use crate::Tag;

pub const PREAMBLE: &[u8] = b"SPANFUZZ 1\n";
pub const MAX_LENGTH: usize = 4 << 20;
pub(crate) const MAX_GAPS: usize = 64;
const MAX_INDEX: u64 = 1 << 26;
const MORE: u8 = 1;

pub fn subscribe(prefix: u64, token: &str, linger_ms: u64) -> Vec<u8> {
    framed(
        0x01,
        &[&prefix.to_be_bytes()[..], &uint(token.len() as u64), token.as_bytes(), &uint(linger_ms)].concat(),
    )
}

pub fn sync(serial: u64) -> Vec<u8> {
    framed(0x02, &uint(serial))
}

pub fn describe(topics: DescribeRequest) -> Vec<u8> {
    let DescribeRequest { words, keys, total } = topics;
    framed(0x03, &[u8::from(words) | u8::from(keys) << 1 | u8::from(total) << 2])
}

pub fn describe_health() -> Vec<u8> {
    framed(0x03, &[0x08])
}

/// Announces a message that cannot carry its tag, by the FNV-1a digest of its topic and payload.
pub fn expect(topic: &[u8], payload: &[u8], tag: Tag) -> Vec<u8> {
    let fnv = |digest: u64, byte: &u8| (digest ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let digest = topic.iter().chain(&[0]).chain(payload).fold(0xcbf2_9ce4_8422_2325, fnv);
    framed(0x04, &[&digest.to_be_bytes()[..], &tag.serial.to_be_bytes(), &[tag.flags.bits()]].concat())
}

fn framed(kind: u8, body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 1).to_be_bytes()[..], &[kind], body].concat()
}

fn uint(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    spanfuzz_ir::protobuf::encode_varint(number, &mut bytes);
    bytes
}

/// A frame from an agent.
#[derive(Debug, PartialEq, Eq)]
#[expect(
    clippy::large_enum_variant,
    reason = "nearly every frame is a report, and a box would cost each an allocation"
)]
pub enum Frame {
    Hello { service: String, language: String, edges: u64, build: String },
    Refusal { code: u8, message: String },
    Keys { keys: Vec<(u32, EdgeKey)>, implicit: Vec<u32> },
    Report(Report),
    Synced { serial: u64, dropped: u64, edges: u64, skipped: u64 },
    Constants(Vec<Constants>),
    Enums(Vec<EnumSet>),
    Total(Vec<u32>),
    Records(Vec<RecordType>),
    Health(Vec<Gap>),
    Routes(Vec<Route>),
    Unknown,
}

/// Something that keeps an agent from attributing work to requests.
#[derive(Debug, PartialEq, Eq)]
pub struct Gap {
    pub kind: GapKind,
    /// The thread pool, the framework or the library.
    pub name: String,
    pub count: u64,
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapKind {
    /// Instrumented code ran outside every span.
    LostWork,
    /// The service has a server for which the agent has no hook.
    NoHook,
    FailedPatch,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub serial: u64,
    pub call: u64,
    pub span: u64,
    /// Whether a late report for this span will follow.
    pub more: bool,
    pub status: u16,
    /// The agent's own edge indices, each with its hit count.
    pub edges: Vec<(u32, u8)>,
    pub calls: Vec<Call>,
    pub logs: Vec<Log>,
    pub panics: Vec<Panic>,
    pub comparisons: Vec<Comparison>,
    pub payloads: Vec<Payload>,
    pub error_site: Option<ErrorSite>,
    pub handled: Vec<Panic>,
    pub requirements: Vec<Requirement>,
    /// The digests of the SQL queries that returned a row.
    pub found_rows: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a frame claims {0} bytes, and the limits are 1 and {MAX_LENGTH}")]
    Length(usize),
    #[error("a frame of type {0:#04x} is truncated, or a number in it is out of range")]
    Body(u8),
    #[error("the link ends in the middle of a frame")]
    Truncated,
    #[error("a report uses edge {0} before its key")]
    NoKey(u32),
    #[error("its first frame is not a Hello")]
    NoHello,
}

/// Returns the first frame and its length, or `None` if it has not fully arrived.
pub fn decode(bytes: &[u8]) -> Result<Option<(Frame, usize)>, Malformed> {
    let Some((length, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let length = u32::from_be_bytes(*length) as usize;
    if !(1..=MAX_LENGTH).contains(&length) {
        return Err(Malformed::Length(length));
    }
    let Some([kind, body @ ..]) = rest.get(..length) else { return Ok(None) };
    let frame = Fields(body).frame(*kind).ok_or(Malformed::Body(*kind))?;
    Ok(Some((frame, 4 + length)))
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn frame(&mut self, kind: u8) -> Option<Frame> {
        Some(match kind {
            0x81 => Frame::Hello {
                service: self.text()?,
                language: self.text()?,
                edges: self.uint()?,
                build: self.text().unwrap_or_default(),
            },
            0x82 => Frame::Refusal { code: self.u8()?, message: self.text()? },
            0x83 => Frame::Keys {
                keys: self.list(|fields| Some((fields.index()?, fields.key()?)))?,
                implicit: if self.0.is_empty() { Vec::new() } else { self.list(Self::index)? },
            },
            0x84 => Frame::Report(self.report()?),
            0x85 => Frame::Synced {
                serial: self.uint()?,
                dropped: self.uint()?,
                edges: self.uint()?,
                skipped: self.uint()?,
            },
            0x86 => Frame::Constants(self.list(|fields| {
                Some(Constants {
                    file: fields.text()?,
                    strings: fields.list(Self::blob)?,
                    integers: fields.list(Self::blob)?,
                })
            })?),
            0x87 => {
                Frame::Enums(self.list(|fields| {
                    Some(EnumSet { name: fields.text()?, members: fields.list(Self::blob)? })
                })?)
            }
            0x88 => Frame::Total(self.list(Self::index)?),
            0x89 => Frame::Records(self.list(|fields| {
                let name = fields.text()?;
                let names = fields.list(Self::text)?;
                let types = fields.list(Self::text)?;
                Some(RecordType { name, fields: names.into_iter().zip(types).collect() })
            })?),
            0x8a => Frame::Health(self.list(Self::gap)?.into_iter().flatten().take(MAX_GAPS).collect()),
            0x8b => Frame::Routes(self.list(|fields| {
                Some(Route {
                    group: fields.text()?,
                    operation: fields.text()?,
                    query: fields.list(Self::text)?,
                    body: fields.text()?,
                })
            })?),
            _ => Frame::Unknown,
        })
    }

    fn key(&mut self) -> Option<EdgeKey> {
        Some(EdgeKey {
            file: self.text()?,
            function: self.text()?,
            line: self.uint()?,
            column: self.uint()?,
            ordinal: self.uint()?,
        })
    }

    fn report(&mut self) -> Option<Report> {
        let mut report = Report {
            serial: self.u64()?,
            call: self.u64()?,
            span: self.u64()?,
            more: self.u8()? & MORE != 0,
            status: self.status()?,
            ..Report::default()
        };
        while let Some(kind) = self.u8() {
            let mut section = Fields(self.bytes()?);
            match kind {
                1 => report.edges = section.list(|fields| Some((fields.index()?, fields.u8()?)))?,
                2 => report.calls = section.list(Self::call)?,
                3 => report.logs = section.list(Self::log)?,
                4 => report.panics = section.list(Self::panic)?,
                5 => report.comparisons = section.list(Self::comparison)?.into_iter().flatten().collect(),
                6 => report.payloads = section.list(Self::payload)?,
                7 => report.error_site = section.list(Self::error_site)?.pop(),
                8 => report.handled = section.list(Self::panic)?,
                9 => {
                    for (log, stack) in report.logs.iter_mut().zip(section.list(Self::text)?) {
                        log.stack = stack;
                    }
                }
                10 => report.requirements = section.list(Self::requirement)?.into_iter().flatten().collect(),
                11 => report.found_rows = section.list(Self::u64)?,
                _ => {}
            }
        }
        if let Some(site) = &mut report.error_site {
            site.edges_before = site.edges_before.min(report.edges.len());
        }
        Some(report)
    }

    fn call(&mut self) -> Option<Call> {
        Some(Call {
            id: self.u64()?,
            ack: self.u64()?,
            protocol: self.text()?,
            operation: self.text()?,
            status: self.status()?,
            error: self.text()?,
        })
    }

    fn log(&mut self) -> Option<Log> {
        let level = match self.u8()? {
            ..=1 => Level::Plain,
            2 => Level::Error,
            3.. => Level::Fatal,
        };
        Some(Log {
            level,
            message: self.text()?,
            file: self.text()?,
            line: self.uint()?,
            stack: String::new(),
        })
    }

    fn panic(&mut self) -> Option<Panic> {
        Some(Panic { message: self.text()?, stack: self.text()? })
    }

    fn error_site(&mut self) -> Option<ErrorSite> {
        let status = self.status()?;
        let edges_before = self.uint()?.try_into().unwrap_or(usize::MAX);
        Some(ErrorSite { status, edges_before, stack: self.text()? })
    }

    /// Returns `Some(None)` for a comparison of an unknown kind, which is skipped.
    fn comparison(&mut self) -> Option<Option<Comparison>> {
        use ComparisonKind::{CaseInsensitive, Contains, Integers, Prefix, Reals, Strings, Suffix};
        let (site, kind, left, right) = (self.uint()?, self.u8()?, self.blob()?, self.blob()?);
        let tests = [Integers, Strings, Prefix, Suffix, Contains, CaseInsensitive, Reals];
        Some(tests.get(usize::from(kind).wrapping_sub(1)).map(|&test| Comparison { site, test, left, right }))
    }

    /// Returns `Some(None)` for a requirement of an unknown kind, which is skipped.
    fn requirement(&mut self) -> Option<Option<Requirement>> {
        use RequirementKind::{Example, Header, Parameter, Pattern, Range};
        let (kind, value, expected) = (self.u8()?, self.blob()?, self.text()?);
        let kinds = [Pattern, Example, Range, Parameter, Header];
        Some(kinds.get(usize::from(kind).wrapping_sub(1)).map(|&kind| Requirement { kind, value, expected }))
    }

    /// Returns `Some(None)` for a gap of an unknown kind, which is skipped.
    fn gap(&mut self) -> Option<Option<Gap>> {
        let (kind, name, count, advice) = (self.u8()?, self.text()?, self.uint()?, self.text()?);
        let kinds = [GapKind::LostWork, GapKind::NoHook, GapKind::FailedPatch];
        Some(kinds.get(usize::from(kind).wrapping_sub(1)).map(|&kind| Gap { kind, name, count, advice }))
    }

    fn payload(&mut self) -> Option<Payload> {
        Some(Payload {
            call: self.u64()?,
            served: self.u8()? != 0,
            protocol: self.text()?,
            operation: self.text()?,
            request: self.body()?,
            response: self.body()?,
        })
    }

    fn body(&mut self) -> Option<Body> {
        Some(Body { media_type: self.text()?, bytes: self.blob()? })
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let count = self.uint()?;
        let mut items = Vec::with_capacity(count.min(4096) as usize);
        for _ in 0..count {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    fn blob(&mut self) -> Option<Vec<u8>> {
        self.bytes().map(Vec::from)
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.uint()?).ok()?;
        self.0.split_off(..length)
    }

    fn index(&mut self) -> Option<u32> {
        self.uint().filter(|&index| index < MAX_INDEX).map(|index| index as u32)
    }

    /// A handler can set any status, so one that is out of range is not a protocol error.
    fn status(&mut self) -> Option<u16> {
        Some(self.uint()?.try_into().unwrap_or(u16::MAX))
    }

    fn uint(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.u8()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_be_bytes(self.0.split_off(..8)?.try_into().ok()?))
    }

    fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }
}
