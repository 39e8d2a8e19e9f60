//! A pool of keep-alive connections to the target. A request is never sent twice.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use spanfuzz_ir::http::{Request, Response, USER_AGENT};
use spanfuzz_ir::{StatusClass, Value};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, LocalFuture, MAX_BODY, ProtocolClient, Stream, Tag, Target, is_quiet};
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout_at};

use crate::http2;
use crate::reader::{Reader, Reuse};
use crate::streams::Streams;

/// A connection that has been idle for longer is not reused. The server may be about to close it, which would look
/// like a dropped request.
const MAX_IDLE: Duration = Duration::from_millis(900);

/// The buffer of an idle connection shrinks to this size, so that one large response does not hold memory for good.
const IDLE_BUFFER_SIZE: usize = 64 << 10;

/// A server that rejects a longer request may not have read all of it. Some then close the connection without saying so,
/// which would look as if they had dropped the next request.
const MAX_READ_AT_ONCE: usize = 4 << 10;

pub struct Client {
    target: Target,
    timeout: Duration,
    idle: RefCell<Vec<Connection>>,
    /// The header lines that are added to a request. All requests share this buffer, to save an allocation.
    extra_lines: RefCell<Vec<u8>>,
    streams: Streams,
    has_responded: Cell<bool>,
    /// This is found out when a request fails before any has had a response.
    speaks_only_http2: OnceCell<bool>,
}

struct Connection {
    stream: Stream,
    /// This is empty between requests.
    buffer: Vec<u8>,
    last_used: Instant,
}

impl Client {
    /// `timeout` limits each connection attempt, and each request.
    pub fn new(target: Target, timeout: Duration) -> Self {
        Self {
            target,
            timeout,
            idle: RefCell::default(),
            extra_lines: RefCell::default(),
            streams: Streams::default(),
            has_responded: Cell::new(false),
            speaks_only_http2: OnceCell::new(),
        }
    }

    /// Sends a request with `tag` as extra header lines. A compressed response is returned decompressed, and a stream is
    /// read only briefly.
    pub async fn send(&self, request: &Request, tag: &[u8]) -> Result<Response, Failure> {
        let mut connection = match self.take_idle() {
            Some(connection) => connection,
            None => Box::pin(self.connect()).await?,
        };
        self.write(request, tag, &mut connection.buffer);
        let is_long = connection.buffer.len() > MAX_READ_AT_ONCE;
        let (mut response, reuse) = match self.exchange(&mut connection, request).await {
            Ok(exchanged) => exchanged,
            Err(failure) => return Err(Box::pin(self.explain(failure)).await),
        };
        self.has_responded.set(true);
        response.decompress(MAX_BODY);
        let may_be_unread = is_long && !StatusClass::Success.contains(response.status);
        if reuse == Reuse::Yes && !request.malformed && !may_be_unread {
            connection.last_used = Instant::now();
            connection.buffer.clear();
            connection.buffer.shrink_to(IDLE_BUFFER_SIZE);
            self.idle.borrow_mut().push(connection);
        }
        Ok(response)
    }

    /// Sends the request that is in the connection's buffer, and reads its response.
    async fn exchange(
        &self,
        connection: &mut Connection,
        request: &Request,
    ) -> Result<(Response, Reuse), Failure> {
        let mut reader = Reader { stream: &mut connection.stream, buffer: &mut connection.buffer, used: 0 };
        let mut is_written = false;
        let until_stream = async {
            // A server may reject a request before it has read all of it, so a response may follow a failed write.
            is_written =
                reader.stream.write_all(reader.buffer).await.is_ok() && reader.stream.flush().await.is_ok();
            reader.buffer.clear();
            let mut incoming = reader.head(request.method == *"HEAD").await?;
            if !incoming.is_open_ended() {
                reader.body(&mut incoming).await?;
            }
            Ok(incoming)
        };
        let sent_at = Instant::now();
        let mut incoming =
            timeout_at(sent_at + self.timeout, until_stream).await.unwrap_or(Err(Failure::TimedOut))?;
        if incoming.is_open_ended() {
            self.streams.read(&mut reader, &mut incoming, request, sent_at, self.timeout).await?;
        }
        let (response, reuse) = reader.finish(incoming);
        Ok((response, if is_written { reuse } else { Reuse::No }))
    }

    /// A request to a port that does not speak HTTP/1.1 has not reached the service.
    async fn explain(&self, failure: Failure) -> Failure {
        if failure != Failure::TimedOut && !self.has_responded.get() {
            self.speaks_only_http2.get_or_init(|| http2::is_only_protocol(&self.target, self.timeout)).await;
        }
        self.wrong_protocol().map_or(failure, Failure::from)
    }

    fn write(&self, request: &Request, tag: &[u8], buffer: &mut Vec<u8>) {
        let mut extra = self.extra_lines.borrow_mut();
        tag.clone_into(&mut extra);
        if request.header("user-agent").is_none() {
            for piece in ["User-Agent: ", USER_AGENT, "\r\n"] {
                extra.extend_from_slice(piece.as_bytes());
            }
        }
        request.write(self.target.authority(), &extra, buffer);
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop())
            .find(|connection| connection.last_used.elapsed() < MAX_IDLE && is_quiet(&connection.stream))
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let stream = self.target.connect(&[], self.timeout).await?;
        Ok(Connection { stream, buffer: Vec::new(), last_used: Instant::now() })
    }
}

impl ProtocolClient for Client {
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>> {
        Box::pin(async { self.connect().await.map(drop) })
    }

    fn send<'a>(
        &'a self,
        request: &'a Request,
        _: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>> {
        Box::pin(async move { Client::send(self, request, &tag.header_lines()).await })
    }

    fn wrong_protocol(&self) -> Option<Error> {
        (self.speaks_only_http2.get() == Some(&true))
            .then(|| Error::OnlyHttp2 { url: self.target.to_string() })
    }

    fn rebase(&self, request: &mut Request) {
        self.target.rebase(&mut request.target);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use spanfuzz_ir::Codec;
    use spanfuzz_transport::Tls;
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;
    use crate::Http;

    /// Sends a request to a server that responds with the request's own head, gzipped.
    async fn echoed(headers: &[(&str, &str)]) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let target = Target::parse(&url, &Tls::default(), &[Arc::new(Http)]);
        tokio::spawn(async move {
            let (mut stream, mut head) = (listener.accept().await.unwrap().0, Vec::new());
            while !head.ends_with(b"\r\n\r\n") && stream.read_buf(&mut head).await.unwrap() > 0 {}
            let body = Value::encoded(Codec::Gzip, Value::text(head), None).to_text();
            stream.write_all(&[b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n", &*body].concat()).await
        });
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let request = Request { method: "GET".into(), target: b"/".into(), headers, ..Request::default() };
        let client = Client::new(target.unwrap(), Duration::from_secs(10));
        client.send(&request, b"").await.unwrap().body.to_string()
    }

    #[tokio::test]
    async fn a_request_has_one_user_agent_and_its_response_is_decompressed() {
        assert!(echoed(&[]).await.contains("\r\nUser-Agent: spanfuzz/"));
        let own = echoed(&[("user-agent", "mine")]).await;
        assert!(own.contains("\r\nuser-agent: mine\r\n") && !own.contains("spanfuzz"), "{own}");
    }

    #[tokio::test]
    async fn a_request_is_not_sent_on_the_connection_of_a_long_one_that_was_rejected() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let target = Target::parse(&url, &Tls::default(), &[Arc::new(Http)]);
        // The server answers one request on each connection, and closes it once more arrives.
        tokio::spawn(async move {
            loop {
                let (mut stream, mut received) = (listener.accept().await.unwrap().0, Vec::new());
                while !received.ends_with(b"END") && stream.read_buf(&mut received).await.unwrap() > 0 {}
                stream.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n").await.unwrap();
                let _ = stream.read_u8().await;
            }
        });
        let body = Value::text("x".repeat(30_000) + "END");
        let request = Request::from_tree(&Value::map([("method", Value::text("POST")), ("body", body)]));
        let client = Client::new(target.unwrap(), Duration::from_secs(10));
        for _ in 0..3 {
            assert_eq!(client.send(&request, b"").await.map(|response| response.status), Ok(403));
        }
    }

    #[test]
    fn a_request_gets_no_header_line_of_the_one_before() {
        let target = Target::parse("http://service.invalid", &Tls::default(), &[Arc::new(Http)]);
        let client = Client::new(target.unwrap(), Duration::ZERO);
        let request = Request { method: "GET".into(), target: b"/".into(), ..Request::default() };
        let [_, second] = ["tag: 1\r\n", "tag: 2\r\n"].map(|tag| {
            let mut head = Vec::new();
            client.write(&request, tag.as_bytes(), &mut head);
            String::from_utf8(head).unwrap()
        });
        assert!(second.contains("tag: 2") && !second.contains("tag: 1"), "{second}");
        assert_eq!(second.matches("User-Agent").count(), 1);
    }
}
