//! Copies an exchange while it is forwarded, and submits it to the journal's inbox.
//!
//! It is submitted before the client receives the last byte of the response. So a login reaches the journal before
//! any request that uses its token.

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::task::{Context, Poll, ready};
use std::time::SystemTime;

use hyper::HeaderMap;
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::http::{request, response};
use spanfuzz_ir::Text;
use spanfuzz_protobuf::Method;

/// While this many bytes are waiting to be written, more exchanges are dropped, so that traffic is not delayed.
const MAX_WAITING: usize = 64 << 20;

/// A longer body is forwarded but not recorded, because a partial body cannot be searched for credentials.
pub const MAX_BODY: usize = 1 << 20;

pub struct Exchange {
    pub time_ms: i64,
    pub peer: IpAddr,
    pub method: String,
    /// The path and the query. For MQTT and Bolt, a scheme and a host come first.
    pub target: String,
    pub request: Message,
    pub response: Option<(u16, Message)>,
    /// The method, if this is a gRPC call. The bodies are then gRPC frames.
    pub grpc: Option<Method>,
}

#[derive(Default)]
pub struct Message {
    pub headers: Vec<(Text, Text)>,
    /// `None` if the body was too long or incomplete.
    pub body: Option<Vec<u8>>,
}

impl Message {
    pub(crate) fn of_http(headers: &HeaderMap) -> Self {
        let headers = headers.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into()));
        Self { headers: headers.collect(), body: None }
    }

    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let (_, value) =
            self.headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))?;
        Some(value)
    }
}

impl Exchange {
    /// Starts the exchange for a request that has just arrived.
    pub fn new(peer: IpAddr, method: &str, target: String, request: Message) -> Self {
        let time_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        Self { time_ms, peer, method: method.into(), target, request, response: None, grpc: None }
    }

    /// Returns roughly how many bytes of memory the exchange uses.
    pub fn size(&self) -> usize {
        let size = |message: &Message| {
            let headers: usize =
                message.headers.iter().map(|(name, value)| name.len() + value.len() + 96).sum();
            headers + message.body.as_ref().map_or(0, Vec::len)
        };
        let response = self.response.as_ref().map_or(0, |(_, message)| size(message));
        self.target.len() + size(&self.request) + response
    }
}

#[derive(Clone)]
pub struct Inbox {
    /// `None` closes the journal.
    pub sender: mpsc::Sender<Option<Exchange>>,
    pub backlog: Arc<Backlog>,
}

#[derive(Default)]
pub struct Backlog {
    pub bytes: AtomicUsize,
    pub lost: AtomicU64,
}

impl Inbox {
    pub fn offer(&self, exchange: Exchange) {
        let size = exchange.size();
        let Backlog { bytes, lost } = &*self.backlog;
        let has_room =
            bytes.fetch_update(Relaxed, Relaxed, |waiting| (waiting < MAX_WAITING).then_some(waiting + size));
        if has_room.is_err() || self.sender.send(Some(exchange)).is_err() {
            lost.fetch_add(1, Relaxed);
        }
    }
}

/// An exchange in progress. However it ends, whatever was captured is submitted exactly once.
pub struct Capture(Mutex<Option<(Exchange, Inbox)>>);

impl Capture {
    /// With no inbox, nothing is captured.
    pub fn start(head: &request::Parts, peer: IpAddr, inbox: Option<Inbox>) -> Arc<Self> {
        let exchange = || {
            let target = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
            Exchange::new(peer, head.method.as_str(), target, Message::of_http(&head.headers))
        };
        Arc::new(Self(Mutex::new(inbox.map(|inbox| (exchange(), inbox)))))
    }

    pub fn tap_request(self: &Arc<Self>, body: Incoming) -> Tap {
        Tap::new(body, self.clone(), |capture, body| capture.edit(|exchange| exchange.request.body = body))
    }

    pub fn tap_response(self: Arc<Self>, head: &response::Parts, body: Incoming) -> Tap {
        self.edit(|exchange| {
            exchange.response = Some((head.status.as_u16(), Message::of_http(&head.headers)))
        });
        Tap::new(body, self, |capture, body| {
            capture.edit(|exchange| exchange.response.get_or_insert_default().1.body = body);
            capture.submit();
        })
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Exchange)) {
        if let Some((exchange, _)) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner) {
            edit(exchange);
        }
    }

    pub fn submit(&self) {
        if let Some((exchange, inbox)) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            inbox.offer(exchange);
        }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        self.submit();
    }
}

type OnEnd = fn(&Capture, Option<Vec<u8>>);

/// A body that is copied while it is read.
pub struct Tap {
    body: Incoming,
    copy: Option<Vec<u8>>,
    capture: Option<Arc<Capture>>,
    on_end: OnEnd,
}

impl Tap {
    fn new(body: Incoming, capture: Arc<Capture>, on_end: OnEnd) -> Self {
        let copy = (body.size_hint().lower() <= MAX_BODY as u64).then(Vec::new);
        let mut tap = Self { body, copy, capture: Some(capture), on_end };
        // An empty body is never polled.
        if tap.body.is_end_stream() {
            tap.end();
        }
        tap
    }

    fn end(&mut self) {
        if let Some(capture) = self.capture.take() {
            (self.on_end)(&capture, self.copy.take());
        }
    }
}

impl Body for Tap {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        let data = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
        let is_broken = matches!(frame, Some(Err(_)));
        self.copy.take_if(|copy| is_broken || copy.len() + data.map_or(0, Bytes::len) > MAX_BODY);
        if let (Some(copy), Some(data)) = (&mut self.copy, data) {
            copy.extend_from_slice(data);
        }
        if data.is_none() || self.body.is_end_stream() {
            self.end();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
