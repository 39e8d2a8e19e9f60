//! One HTTP/2 connection that all calls share, made again when it ends.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong, Reason};
use http::{HeaderMap, Request, Uri};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, Target};
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use crate::Status;

const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_METADATA: u32 = 256 << 10;

/// A server that shares its port with other protocols may answer no ping before the first call.
const PING_WAIT: Duration = Duration::from_millis(500);

pub struct Channel {
    pub target: Target,
    pub patience: Duration,
    current: Mutex<Option<Rc<Connection>>>,
}

struct Connection {
    sender: SendRequest<Bytes>,
    driver: JoinHandle<()>,
}

/// A call as it goes on the wire, and how much of its answer to wait for.
pub struct Call<'a> {
    pub path: &'a [u8],
    pub metadata: HeaderMap,
    pub frames: Bytes,
    pub wait: Duration,
    pub max_bytes: usize,
}

/// What came of a call. If that is not all, the call has been cancelled.
#[derive(Default)]
pub struct Answer {
    /// The HTTP status, or 0 if none came.
    pub status: u16,
    /// Headers and trailers.
    pub metadata: HeaderMap,
    pub frames: Vec<u8>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    Whole,
    TooLong,
    #[default]
    Late,
    /// The stream was reset, or the connection lost.
    Reset,
}

impl Answer {
    pub fn grpc_status(&self) -> Option<Status> {
        Status::read(|name| Some(self.metadata.get(name)?.as_bytes()))
    }
}

impl Channel {
    pub fn new(target: Target, patience: Duration) -> Self {
        Self { target, patience, current: Mutex::default() }
    }

    /// Checks that the target accepts a connection, and does not drop it on hearing HTTP/2.
    pub async fn reach(&self) -> Result<(), Error> {
        let (connection, pings) = self.connect().await?;
        if let Some(mut pings) = pings
            && let Ok(Err(_)) = timeout(PING_WAIT, pings.ping(Ping::opaque())).await
        {
            let other = if self.target.is_secure() { "" } else { ", or wants grpcs://" };
            return Err(self.closed(format!("what listens there does not speak gRPC{other}")));
        }
        *self.current.lock().await = Some(connection);
        Ok(())
    }

    pub async fn call(&self, call: &Call<'_>) -> Result<Answer, Failure> {
        let mut is_retry = false;
        loop {
            let connection =
                self.connection().await.map_err(|error| Failure::Unreachable(error.to_string()))?;
            let mut answer = Answer::default();
            let deadline = Instant::now() + call.wait;
            let (request, sender) = (self.request(call)?, connection.sender.clone());
            let Ok(Err(error)) = timeout_at(deadline, exchange(sender, request, call, &mut answer)).await
            else {
                // A connection can die in silence.
                if answer.end == End::Late && call.wait >= self.patience {
                    self.retire(&connection).await;
                }
                return Ok(answer);
            };
            if !error.is_reset() {
                self.retire(&connection).await;
            }
            // In these two ways a server says that it has not begun the call.
            let is_unheard = error.reason() == Some(Reason::REFUSED_STREAM)
                || (error.is_go_away() && error.reason() == Some(Reason::NO_ERROR));
            if is_retry || !is_unheard || answer.status != 0 {
                return Ok(Answer { end: End::Reset, ..answer });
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
        let mut request = request.map_err(|error| Failure::Garbled(format!("the method's path: {error}")))?;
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

    /// Starts no more calls on a connection. Those under way go on.
    async fn retire(&self, connection: &Rc<Connection>) {
        self.current.lock().await.take_if(|current| Rc::ptr_eq(current, connection));
    }

    async fn connect(&self) -> Result<(Rc<Connection>, Option<PingPong>), Error> {
        let stream = self.target.connect(&["h2"], self.patience).await?;
        let handshake = Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_METADATA)
            .enable_push(false)
            // Frames of streams that we cancelled count as errors, and we cancel many.
            .max_local_error_reset_streams(None)
            .handshake(stream);
        let (sender, mut connection) = handshake.await.map_err(|error| self.closed(error.to_string()))?;
        let pings = connection.ping_pong();
        // Each call hears of a failure by itself.
        let driver = tokio::spawn(async { drop(connection.await) });
        Ok((Rc::new(Connection { sender, driver }), pings))
    }

    fn closed(&self, why: String) -> Error {
        Error::Closed { url: self.target.to_string(), source: io::Error::other(why) }
    }
}

async fn exchange(
    sender: SendRequest<Bytes>,
    request: Request<()>,
    call: &Call<'_>,
    answer: &mut Answer,
) -> Result<(), h2::Error> {
    let (response, mut stream) = sender.ready().await?.send_request(request, false)?;
    // If this fails, so does the response, and it says why.
    let _ = stream.send_data(call.frames.clone(), true);
    let (head, mut body) = response.await?.into_parts();
    (answer.status, answer.metadata) = (head.status.as_u16(), head.headers);
    while let Some(data) = body.data().await.transpose()? {
        answer.frames.extend_from_slice(&data);
        if answer.frames.len() > call.max_bytes {
            answer.end = End::TooLong;
            return Ok(());
        }
        body.flow_control().release_capacity(data.len())?;
    }
    answer.metadata.extend(body.trailers().await?.unwrap_or_default());
    answer.end = End::Whole;
    Ok(())
}
