//! One HTTP/2 connection that all calls share. It is reopened when it closes.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong, Reason};
use http::{HeaderMap, Request, Uri};
use spanfuzz_observation::Failure;
use spanfuzz_protobuf::Status;
use spanfuzz_transport::{Error, Target};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{self, Instant, timeout_at};

const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
/// A server that is told a lower limit fails the call itself, which would look like its own fault.
const MAX_METADATA: u32 = 16 << 20;

/// A server that shares its port with other protocols may ignore pings until the first call.
const PING_WAIT: Duration = Duration::from_millis(500);

pub struct Channel {
    pub target: Target,
    pub timeout: Duration,
    current: Mutex<Option<Rc<Connection>>>,
}

struct Connection {
    sender: SendRequest<Bytes>,
    driver: JoinHandle<()>,
}

/// An encoded call, with limits on how long to wait for its reply and how much of it to read.
pub struct Call<'a> {
    pub path: &'a [u8],
    pub metadata: HeaderMap,
    pub frames: Bytes,
    pub wait: Duration,
    pub max_bytes: usize,
}

/// What the server sent for a call. If it is incomplete, the call has been cancelled.
#[derive(Default)]
pub struct Reply {
    /// The HTTP status, or 0 if none arrived.
    pub status: u16,
    /// Headers and trailers.
    pub metadata: HeaderMap,
    pub frames: Vec<u8>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    Complete,
    TooLong,
    #[default]
    TimedOut,
    /// The stream was reset, or the connection lost.
    Reset,
}

impl Reply {
    pub fn grpc_status(&self) -> Option<Status> {
        Status::read(|name| Some(self.metadata.get(name)?.as_bytes()))
    }
}

impl Channel {
    pub fn new(target: Target, timeout: Duration) -> Self {
        Self { target, timeout, current: Mutex::default() }
    }

    /// Checks that the target accepts a connection, and keeps it open after the HTTP/2 preface.
    pub async fn reach(&self) -> Result<(), Error> {
        let (connection, pings) = self.connect().await?;
        if let Some(mut pings) = pings
            && let Ok(Err(_)) = time::timeout(PING_WAIT, pings.ping(Ping::opaque())).await
        {
            let hint = if self.target.is_secure() { "" } else { ", or requires grpcs://" };
            return Err(self.connect_error(format!("the server does not speak gRPC{hint}")));
        }
        *self.current.lock().await = Some(connection);
        Ok(())
    }

    pub async fn call(&self, call: &Call<'_>) -> Result<Reply, Failure> {
        let mut is_retry = false;
        loop {
            let connection = self.connection().await?;
            let mut reply = Reply::default();
            let deadline = Instant::now() + call.wait;
            let request = self.request(call)?;
            let Ok(Err(error)) =
                timeout_at(deadline, exchange(connection.sender.clone(), request, call, &mut reply)).await
            else {
                // The connection may have died without being closed.
                if reply.end == End::TimedOut && call.wait >= self.timeout {
                    self.retire(&connection).await;
                }
                return Ok(reply);
            };
            if !error.is_reset() {
                self.retire(&connection).await;
            }
            // Both of these mean that the server has not started the call, so it is safe to retry.
            let is_unprocessed = error.reason() == Some(Reason::REFUSED_STREAM)
                || (error.is_go_away() && error.reason() == Some(Reason::NO_ERROR));
            if is_retry || !is_unprocessed || reply.status != 0 {
                return Ok(Reply { end: End::Reset, ..reply });
            }
            is_retry = true;
        }
    }

    fn request(&self, call: &Call) -> Result<Request<()>, Failure> {
        let mut path = call.path.to_vec();
        self.target.rebase(&mut path);
        let uri = Uri::builder()
            .scheme(if self.target.is_secure() { "https" } else { "http" })
            .authority(self.target.authority())
            .path_and_query(path)
            .build();
        let request = uri.and_then(|uri| Request::post(uri).body(()));
        let mut request =
            request.map_err(|error| Failure::Garbled(format!("invalid method path: {error}")))?;
        *request.headers_mut() = call.metadata.clone();
        Ok(request)
    }

    async fn connection(&self) -> Result<Rc<Connection>, Error> {
        let mut current = self.current.lock().await;
        match current.as_ref().filter(|connection| !connection.driver.is_finished()) {
            Some(connection) => Ok(connection.clone()),
            None => Ok(current.insert(Box::pin(self.connect()).await?.0).clone()),
        }
    }

    /// Starts no more calls on a connection. Calls in progress continue.
    async fn retire(&self, connection: &Rc<Connection>) {
        self.current.lock().await.take_if(|current| Rc::ptr_eq(current, connection));
    }

    async fn connect(&self) -> Result<(Rc<Connection>, Option<PingPong>), Error> {
        let stream = self.target.connect(&["h2"], self.timeout).await?;
        let handshake = Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_METADATA)
            .enable_push(false)
            // h2 counts frames of cancelled streams as errors, and the fuzzer cancels many streams.
            .max_local_error_reset_streams(None)
            .handshake(stream);
        let (sender, mut connection) =
            handshake.await.map_err(|error| self.connect_error(error.to_string()))?;
        let pings = connection.ping_pong();
        // The result can be ignored, since each call gets its own error.
        let driver = tokio::spawn(async { drop(connection.await) });
        Ok((Rc::new(Connection { sender, driver }), pings))
    }

    fn connect_error(&self, why: String) -> Error {
        Error::Connect { url: self.target.to_string(), source: io::Error::other(why) }
    }
}

async fn exchange(
    sender: SendRequest<Bytes>,
    request: Request<()>,
    call: &Call<'_>,
    reply: &mut Reply,
) -> Result<(), h2::Error> {
    let (response, mut stream) = sender.ready().await?.send_request(request, false)?;
    // If this fails, awaiting the response fails too, with the reason.
    let _ = stream.send_data(call.frames.clone(), true);
    let (head, mut body) = response.await?.into_parts();
    reply.status = head.status.as_u16();
    reply.metadata = head.headers;
    while let Some(data) = body.data().await.transpose()? {
        reply.frames.extend_from_slice(&data);
        if reply.frames.len() > call.max_bytes {
            reply.end = End::TooLong;
            return Ok(());
        }
        body.flow_control().release_capacity(data.len())?;
    }
    reply.metadata.extend(body.trailers().await?.unwrap_or_default());
    reply.end = End::Complete;
    Ok(())
}
