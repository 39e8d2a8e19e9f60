//! Reads one HTTP/1.x response. The service may send arbitrary bytes.

use std::mem::MaybeUninit;

use httparse::Status;
use spanfuzz_ir::Text;
use spanfuzz_ir::http::Response;
use spanfuzz_observation::Failure;
use spanfuzz_transport::MAX_BODY;
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_HEAD: usize = 256 << 10;
const MAX_HEADERS: usize = 256;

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

impl<S: AsyncRead + Unpin> Reader<'_, S> {
    /// A body over [`MAX_BODY`] is truncated, and its connection cannot be reused.
    pub async fn response(&mut self, is_head_request: bool) -> Result<(Response, Reuse), Failure> {
        let (mut response, keep_alive) = loop {
            let (response, keep_alive) = self.parse(head).await?;
            if response.status >= 200 || response.status == 101 {
                break (response, keep_alive);
            }
        };
        let (body, is_complete) = if is_head_request || matches!(response.status, 101 | 204 | 304) {
            (Text::default(), response.status != 101)
        } else if has_token(&response, "transfer-encoding", b"chunked") {
            self.chunks().await?
        } else if let Some(length) = response.header("content-length") {
            let length: usize = (length.as_str().and_then(|text| text.trim().parse().ok()))
                .ok_or_else(|| Failure::Garbled("invalid Content-Length".into()))?;
            (self.take(length.min(MAX_BODY)).await?.into(), length <= MAX_BODY)
        } else {
            while self.unparsed().len() < MAX_BODY && self.fill().await.is_ok() {}
            (self.take(self.unparsed().len().min(MAX_BODY)).await?.into(), false)
        };
        response.body = body;
        let is_reusable = keep_alive && is_complete && self.unparsed().is_empty();
        Ok((response, if is_reusable { Reuse::Yes } else { Reuse::No }))
    }

    async fn chunks(&mut self) -> Result<(Text, bool), Failure> {
        let mut body = Vec::new();
        loop {
            let size = self.parse(chunk_size).await?;
            if size == 0 {
                while self.parse(line_length).await? > 0 {}
                return Ok((body.into(), true));
            }
            let room = MAX_BODY - body.len();
            body.extend_from_slice(self.take(size.min(room as u64) as usize).await?);
            if size >= room as u64 {
                return Ok((body.into(), false));
            }
            self.parse(line_length).await?;
        }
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

    async fn take(&mut self, length: usize) -> Result<&[u8], Failure> {
        while self.unparsed().len() < length {
            self.fill().await?;
        }
        self.used += length;
        Ok(&self.buffer[self.used - length..self.used])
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

fn head(bytes: &[u8]) -> Parsed<(Response, bool)> {
    let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut []);
    let status = httparse::ParserConfig::default()
        .ignore_invalid_headers_in_responses(true)
        .parse_response_with_uninit_headers(&mut parsed, bytes, &mut slots);
    let Status::Complete(length) = status.map_err(|error| error.to_string())? else {
        return Ok(Status::Partial);
    };
    let headers = parsed.headers.iter().map(|header| (header.name.into(), header.value.into())).collect();
    let response = Response { status: parsed.code.unwrap_or_default(), headers, body: Text::default() };
    let keep_alive = parsed.version == Some(1) && !has_token(&response, "connection", b"close");
    Ok(Status::Complete((length, (response, keep_alive))))
}

fn chunk_size(bytes: &[u8]) -> Parsed<u64> {
    httparse::parse_chunk_size(bytes).map_err(|error| error.to_string())
}

fn line_length(bytes: &[u8]) -> Parsed<usize> {
    let end = bytes.iter().position(|&byte| byte == b'\n');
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
