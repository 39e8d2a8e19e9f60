//! A pool of connections to the service. A request is never sent twice.
//!
//! Each request in flight has its own connection, so a dropped connection affects no other request.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Provocation, Value};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, LocalFuture, ProtocolClient, Stream, Tag, Target, is_quiet};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::{self, Instant};

use crate::call::{Call, not_sent};
use crate::frame::{self, Frame, Kind, Reader};
use crate::to_response;

/// A connection that has been idle for longer is not reused, so heartbeats are unnecessary.
const MAX_IDLE: Duration = Duration::from_secs(10);

pub struct Client {
    target: Target,
    timeout: Duration,
    last_id: Cell<u32>,
    idle: RefCell<Vec<(BufReader<Stream>, Instant)>>,
}

impl Client {
    pub fn new(target: Target, timeout: Duration) -> Self {
        Self { target, timeout, last_id: Cell::new(0), idle: RefCell::default() }
    }

    async fn call(&self, request: &Request, tree: &Value, tag: Tag) -> Result<Response, Failure> {
        let tag = tag.headers();
        let call = match Call::new(request, tree) {
            Ok(call) => call,
            Err(rejection) => return Ok(rejection),
        };
        let id = self.last_id.get() % i32::MAX as u32 + 1;
        self.last_id.set(id);
        // The content type only told the importer how the body was encoded.
        let header = request.headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(b"content-type"));
        let header = header.map(|(name, value)| (&**name, &**value));
        let header = header.chain(tag.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let timeout_ms = self.timeout.as_millis().try_into().unwrap_or(i32::MAX);
        let bytes = match frame::request(id, timeout_ms, &call.class, header, call.content) {
            Ok(bytes) => bytes,
            Err(why) => return Ok(not_sent(413, why)),
        };
        let mut stream = match self.take_idle() {
            Some(stream) => stream,
            None => BufReader::new(Box::pin(self.target.connect(&[], self.timeout)).await?),
        };
        let result = time::timeout(self.timeout, exchange(&mut stream, id, &bytes)).await;
        let (status, frame) = match result.map_err(|_| Failure::TimedOut)? {
            Ok(response) => response,
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                let mut response = Response { status: 200, ..Response::default() };
                response.set_provocation(Some(Provocation::Cancelled));
                return Ok(response);
            }
            // Baselines hash these words.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return Err(Failure::Garbled("it is not a Bolt frame, or is larger than 16 MiB".into()));
            }
            Err(_) => return Err(Failure::Dropped),
        };
        self.idle.borrow_mut().push((stream, Instant::now()));
        Ok(to_response(status, frame, call.grammar))
    }

    fn take_idle(&self) -> Option<BufReader<Stream>> {
        let mut idle = self.idle.borrow_mut();
        let usable = std::iter::from_fn(|| idle.pop())
            .find(|(stream, last_used)| last_used.elapsed() < MAX_IDLE && is_quiet(stream.get_ref()));
        usable.map(|(stream, _)| stream)
    }
}

impl ProtocolClient for Client {
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>> {
        Box::pin(async { self.target.connect(&[], self.timeout).await.map(drop) })
    }

    fn send<'a>(
        &'a self,
        request: &'a Request,
        tree: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>> {
        Box::pin(self.call(request, tree, tag))
    }
}

/// A server may send heartbeats and requests of its own before the response. They are ignored.
async fn exchange(stream: &mut BufReader<Stream>, id: u32, request: &[u8]) -> io::Result<(u16, Frame)> {
    stream.write_all(request).await?;
    stream.flush().await?;
    loop {
        let frame = Reader::new(stream).frame().await?;
        if let Kind::Response { status } = frame.kind
            && frame.id == id
        {
            return Ok((status, frame));
        }
    }
}
