//! A pool of connections to the service. A request is never sent twice.
//!
//! Each request in flight has a connection to itself, so one that is dropped costs the others nothing.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use spanfuzz_ir::Value;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, Stream, Target};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout};

use crate::answer;
use crate::call::{Call, unsent};
use crate::frame::{self, Frame, Kind, Reader};

/// A connection that was idle for longer is not used again, so none needs heartbeats.
const MAX_IDLE: Duration = Duration::from_secs(10);

pub struct Client {
    target: Target,
    patience: Duration,
    last_id: Cell<u32>,
    idle: RefCell<Vec<(BufReader<Stream>, Instant)>>,
}

impl Client {
    /// `patience` bounds each connection attempt, and each call.
    pub fn new(target: Target, patience: Duration) -> Self {
        Self { target, patience, last_id: Cell::new(0), idle: RefCell::default() }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Checks that the target accepts connections, without sending a request.
    pub async fn reach(&self) -> Result<(), Error> {
        self.target.connect(&[], self.patience).await.map(drop)
    }

    /// Calls the service, with `tag` as further entries of the header. `tree` is what `request` was made from.
    pub async fn send(
        &self,
        request: &Request,
        tree: &Value,
        tag: &[(&str, String)],
    ) -> Result<Response, Failure> {
        let call = match Call::new(request, tree) {
            Ok(call) => call,
            Err(refusal) => return Ok(refusal),
        };
        let id = self.last_id.get() % i32::MAX as u32 + 1;
        self.last_id.set(id);
        // The content type told the importer how the body was written.
        let own = request.headers.iter().filter(|(name, _)| !name.eq_ignore_ascii_case(b"content-type"));
        let header = own.map(|(name, value)| (&**name, &**value));
        let header = header.chain(tag.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
        let timeout_ms = self.patience.as_millis().try_into().unwrap_or(i32::MAX);
        let bytes = match frame::request(id, timeout_ms, &call.class, header, call.content) {
            Ok(bytes) => bytes,
            Err(why) => return Ok(unsent(413, why)),
        };
        let mut stream = match self.take_idle() {
            Some(stream) => stream,
            None => {
                let connected = Box::pin(self.target.connect(&[], self.patience)).await;
                BufReader::new(connected.map_err(|error| Failure::Unreachable(error.to_string()))?)
            }
        };
        let answered = timeout(self.patience, exchange(&mut stream, id, &bytes)).await;
        let (status, frame) =
            answered.map_err(|_| Failure::TimedOut)?.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    Failure::Garbled("it is no frame of Bolt, or is over 16 MiB".into())
                }
                _ => Failure::Dropped,
            })?;
        self.idle.borrow_mut().push((stream, Instant::now()));
        Ok(answer::response(status, frame, call.grammar))
    }

    fn take_idle(&self) -> Option<BufReader<Stream>> {
        let mut idle = self.idle.borrow_mut();
        let usable = std::iter::from_fn(|| idle.pop())
            .find(|(stream, last_used)| last_used.elapsed() < MAX_IDLE && stream.get_ref().is_quiet());
        usable.map(|(stream, _)| stream)
    }
}

/// A server may send heartbeats and requests of its own before the response. They go unanswered.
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
