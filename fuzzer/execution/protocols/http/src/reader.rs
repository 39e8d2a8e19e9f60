//! Reads one HTTP/1.x response. The service may send arbitrary bytes.

use std::mem::MaybeUninit;

use httparse::Status;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Provocation, Text};
use spanfuzz_observation::Failure;
use spanfuzz_transport::MAX_BODY;
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_HEAD: usize = 256 << 10;
/// A head with more headers than this needs an allocation.
const USUAL_HEADERS: usize = 256;

/// Whether a connection can carry another request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Yes,
    No,
}

/// Reads from a connection. `buffer[used..]` has been received but not yet parsed.
pub struct Reader<'a, S> {
    pub stream: &'a mut S,
    pub buffer: &'a mut Vec<u8>,
    pub used: usize,
}

/// A response whose head has been read.
pub struct Incoming {
    /// It has no body yet.
    pub response: Response,
    /// What has arrived of the body.
    pub body: Vec<u8>,
    next: Next,
    keep_alive: bool,
}

/// The part of a response that is to be read next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Bytes(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Nothing,
    /// The rest is over a limit, and is not read.
    Skipped,
}

struct Head {
    response: Response,
    keep_alive: bool,
    is_truncated: bool,
}

impl Incoming {
    /// Whether the head does not say how long the body is, so that it may never end.
    pub fn is_open_ended(&self) -> bool {
        matches!(self.next, Next::UntilClose | Next::ChunkSize | Next::Chunk(_) | Next::ChunkEnd)
    }
}

impl<S: AsyncRead + Unpin> Reader<'_, S> {
    /// A body over [`MAX_BODY`] is truncated, and its connection cannot be reused.
    pub async fn response(&mut self, is_head_request: bool) -> Result<(Response, Reuse), Failure> {
        let mut incoming = self.head(is_head_request).await?;
        self.body(&mut incoming).await?;
        Ok(self.finish(incoming))
    }

    /// A head that is too long gives a response with its first headers and no body.
    pub(crate) async fn head(&mut self, is_head_request: bool) -> Result<Incoming, Failure> {
        let Head { response, keep_alive, is_truncated } = loop {
            let head = self.parse(head).await?;
            if head.response.status >= 200 || head.response.status == 101 {
                break head;
            }
        };
        let next = if is_truncated {
            Next::Skipped
        } else if is_head_request || matches!(response.status, 101 | 204 | 304) {
            Next::Nothing
        } else if has_token(&response, "transfer-encoding", b"chunked") {
            Next::ChunkSize
        } else if let Some(length) = response.header("content-length") {
            let length = length.as_str().and_then(|text| text.trim().parse().ok());
            Next::Bytes(length.ok_or_else(|| Failure::Garbled("invalid Content-Length".into()))?)
        } else {
            Next::UntilClose
        };
        let keep_alive = keep_alive && response.status != 101 && next != Next::UntilClose;
        Ok(Incoming { response, body: Vec::new(), next, keep_alive })
    }

    /// Reads the rest of the body. If this is cancelled, nothing is lost, and it can be called again.
    pub(crate) async fn body(
        &mut self,
        Incoming { response, body, next, .. }: &mut Incoming,
    ) -> Result<(), Failure> {
        loop {
            *next = match *next {
                Next::Nothing | Next::Skipped => return Ok(()),
                Next::Bytes(0) => Next::Nothing,
                // The usual case needs no copy but this one.
                Next::Bytes(left)
                    if body.is_empty() && left <= self.unparsed().len().min(MAX_BODY) as u64 =>
                {
                    response.body = self.unparsed()[..left as usize].into();
                    self.used += left as usize;
                    Next::Nothing
                }
                Next::Chunk(0) => Next::ChunkEnd,
                Next::Bytes(_) | Next::Chunk(_) | Next::UntilClose if body.len() == MAX_BODY => Next::Skipped,
                Next::Bytes(left) => Next::Bytes(left - self.append(body, left).await?),
                Next::Chunk(left) => Next::Chunk(left - self.append(body, left).await?),
                Next::UntilClose => {
                    self.append(body, u64::MAX).await.map_or(Next::Nothing, |_| Next::UntilClose)
                }
                Next::ChunkSize => match self.parse(chunk_size).await? {
                    0 => Next::Trailers,
                    size => Next::Chunk(size),
                },
                Next::ChunkEnd => self.parse(line_length).await.map(|_| Next::ChunkSize)?,
                Next::Trailers => match self.parse(line_length).await? {
                    0 => Next::Nothing,
                    MAX_HEAD.. => Next::Skipped,
                    _ => Next::Trailers,
                },
            };
        }
    }

    /// Returns the response with as much of its body as has been read.
    pub(crate) fn finish(
        &self,
        Incoming { mut response, body, next, keep_alive }: Incoming,
    ) -> (Response, Reuse) {
        // A body of the maximum length is known to be truncated.
        if next != Next::Nothing && body.len() < MAX_BODY {
            response.set_provocation(Some(Provocation::Cancelled));
        }
        if !body.is_empty() {
            response.body = body.into();
        }
        let is_reusable = keep_alive && next == Next::Nothing && self.unparsed().is_empty();
        (response, if is_reusable { Reuse::Yes } else { Reuse::No })
    }

    /// Reads until the parser succeeds. The parser returns the number of bytes that it consumed, and its result.
    async fn parse<T>(&mut self, parser: impl Fn(&[u8]) -> Parsed<T>) -> Result<T, Failure> {
        loop {
            if !self.unparsed().is_empty()
                && let Status::Complete((length, parsed)) =
                    parser(self.unparsed()).map_err(Failure::Garbled)?
            {
                self.used += length;
                return Ok(parsed);
            }
            if self.unparsed().len() > MAX_HEAD {
                return Err(Failure::Garbled(format!("its headers are longer than {MAX_HEAD} bytes")));
            }
            self.fill().await?;
        }
    }

    /// Moves at most `wanted` bytes to the body, as soon as any have arrived. Returns how many.
    async fn append(&mut self, body: &mut Vec<u8>, wanted: u64) -> Result<u64, Failure> {
        if self.unparsed().is_empty() {
            self.fill().await?;
        }
        let length = wanted.min(self.unparsed().len().min(MAX_BODY - body.len()) as u64) as usize;
        body.extend_from_slice(&self.unparsed()[..length]);
        self.used += length;
        Ok(length as u64)
    }

    async fn fill(&mut self) -> Result<(), Failure> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        self.buffer.reserve(16 << 10);
        match self.stream.read_buf(self.buffer).await {
            Ok(1..) => Ok(()),
            _ => Err(Failure::Dropped),
        }
    }

    fn unparsed(&self) -> &[u8] {
        &self.buffer[self.used..]
    }
}

type Parsed<T> = Result<Status<(usize, T)>, String>;

fn head(bytes: &[u8]) -> Parsed<Head> {
    let bytes = &bytes[..bytes.len().min(MAX_HEAD)];
    let parsed = whole_head(bytes)?;
    if parsed.is_complete() || bytes.len() < MAX_HEAD {
        return Ok(parsed);
    }
    let lines = &bytes[..bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1)];
    Ok(match whole_head(&[lines, b"\r\n"].concat())? {
        Status::Complete((_, head)) => Status::Complete((lines.len(), Head { is_truncated: true, ..head })),
        Status::Partial => Status::Partial,
    })
}

fn whole_head(bytes: &[u8]) -> Parsed<Head> {
    let parsed = match head_in_slots(bytes, &mut [const { MaybeUninit::uninit() }; USUAL_HEADERS]) {
        Err(httparse::Error::TooManyHeaders) => {
            let lines = bytes.split(|&byte| byte == b'\n').count();
            head_in_slots(bytes, &mut vec![MaybeUninit::uninit(); lines])
        }
        parsed => parsed,
    };
    parsed.map_err(|error| error.to_string())
}

fn head_in_slots<'b>(
    bytes: &'b [u8],
    slots: &mut [MaybeUninit<httparse::Header<'b>>],
) -> httparse::Result<(usize, Head)> {
    let mut parsed = httparse::Response::new(&mut []);
    let status = httparse::ParserConfig::default()
        .ignore_invalid_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, bytes, slots);
    let Status::Complete(length) = status? else { return Ok(Status::Partial) };
    let headers = parsed.headers.iter().map(|header| (header.name.into(), header.value.into())).collect();
    let response = Response { status: parsed.code.unwrap_or_default(), headers, body: Text::default() };
    let keep_alive = parsed.version == Some(1) && !has_token(&response, "connection", b"close");
    Ok(Status::Complete((length, Head { response, keep_alive, is_truncated: false })))
}

fn chunk_size(bytes: &[u8]) -> Parsed<u64> {
    httparse::parse_chunk_size(bytes).map_err(|error| error.to_string())
}

/// A line that is too long is cut.
fn line_length(bytes: &[u8]) -> Parsed<usize> {
    let end = bytes.iter().take(MAX_HEAD).position(|&byte| byte == b'\n');
    if end.is_none() && bytes.len() >= MAX_HEAD {
        return Ok(Status::Complete((MAX_HEAD, MAX_HEAD)));
    }
    Ok(end.map_or(Status::Partial, |end| Status::Complete((end + 1, bytes[..end].trim_ascii_end().len()))))
}

fn has_token(response: &Response, header: &str, token: &[u8]) -> bool {
    let value = response.header(header).map_or(&[][..], |value| value);
    value.split(|&byte| byte == b',').any(|item| item.trim_ascii().eq_ignore_ascii_case(token))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// Reads from a pipe that passes `chunk_size` bytes at a time.
    async fn read(bytes: &[u8], chunk_size: usize) -> Result<(Response, Reuse), Failure> {
        let (mut theirs, mut ours) = tokio::io::duplex(chunk_size);
        let bytes = bytes.to_vec();
        tokio::spawn(async move { theirs.write_all(&bytes).await });
        Reader { stream: &mut ours, buffer: &mut Vec::new(), used: 0 }.response(false).await
    }

    const FRAMINGS: [(&str, Reuse); 6] = [
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", Reuse::Yes),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 \r\ncontent-length: 5\r\n\r\nhello", Reuse::Yes),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n",
            Reuse::Yes,
        ),
        ("HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 5\r\n\r\nhello", Reuse::No),
        ("HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\nhello", Reuse::No),
        ("HTTP/1.1 200 OK\r\n\r\nhello", Reuse::No),
    ];

    #[tokio::test]
    async fn every_framing_is_read_however_it_is_split() {
        for (text, expected) in FRAMINGS {
            for chunk_size in 1..=text.len() {
                let (response, reuse) = read(text.as_bytes(), chunk_size).await.unwrap();
                assert_eq!(
                    (response.status, &*response.body, reuse),
                    (200, &b"hello"[..], expected),
                    "{text}"
                );
            }
        }
    }

    #[tokio::test]
    async fn an_endless_body_is_truncated() {
        for framing in [
            "Content-Length: 99999999999\r\n\r\n",
            "Transfer-Encoding: chunked\r\n\r\nffffffffff\r\n",
            "\r\n",
        ] {
            let text = format!("HTTP/1.1 200 OK\r\n{framing}{}", "x".repeat(2 * MAX_BODY));
            let (response, reuse) = read(text.as_bytes(), 1 << 16).await.unwrap();
            assert_eq!((response.body.len(), reuse), (MAX_BODY, Reuse::No));
        }
    }

    #[tokio::test]
    async fn no_number_or_length_of_headers_is_a_failure() {
        let with = |lines: String| format!("HTTP/1.1 201 OK\r\n{lines}Content-Length: 2\r\n\r\nhi");
        let (many, reuse) = read(with("A: b\r\n".repeat(3000)).as_bytes(), 1 << 16).await.unwrap();
        assert_eq!(
            (many.headers.len(), &*many.body, many.provocation(), reuse),
            (3001, &b"hi"[..], None, Reuse::Yes)
        );

        let long = format!("A: {}\r\n", "b".repeat(2 * MAX_HEAD));
        let in_trailers = format!("HTTP/1.1 201 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n{long}\r\n");
        for text in [with(long), in_trailers] {
            let (cut, reuse) = read(text.as_bytes(), 1 << 16).await.unwrap();
            assert_eq!(
                (cut.status, cut.provocation(), reuse),
                (201, Some(Provocation::Cancelled), Reuse::No)
            );
        }
    }

    #[tokio::test]
    async fn corrupt_input_gives_a_failure_or_a_shorter_response() {
        assert_eq!(read(b"", 8).await, Err(Failure::Dropped));
        assert_eq!(read(&FRAMINGS[0].0.as_bytes()[..40], 8).await, Err(Failure::Dropped));
        assert!(matches!(read(b"SPANFUZZ 1\n", 64).await, Err(Failure::Garbled(_))));
        let mut rng = fastrand::Rng::with_seed(5);
        for round in 0..3000 {
            let mut bytes = FRAMINGS[round % FRAMINGS.len()].0.as_bytes().to_vec();
            let at = rng.usize(..bytes.len());
            bytes[at] = b"\r\n09f: \0"[rng.usize(..8)];
            if let Ok((response, _)) = read(&bytes, 32).await {
                assert!(response.body.len() < bytes.len());
            }
        }
    }
}
