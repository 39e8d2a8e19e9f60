//! Relays a Bolt connection. Every byte is forwarded, and each call is recorded with its response.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use spanfuzz_bolt::frame::{Frame, HESSIAN, Kind, Reader};
use spanfuzz_ir::codec::hessian::{Dialect, Grammar, MEDIA_TYPE};
use spanfuzz_ir::{Codec, Value};
use spanfuzz_transport::Target;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::CONNECT_TIMEOUT;
use crate::capture::{Exchange, Inbox, MAX_BODY, Message};

/// When more calls than this are waiting for their responses, the oldest is recorded without one.
const MAX_WAITING: usize = 256;

/// Returns when either side closes the connection, since Bolt does not use half-closed connections.
pub async fn serve(mut client: TcpStream, peer: IpAddr, target: &Target, inbox: Inbox) {
    let Ok(service) = target.connect(&[], CONNECT_TIMEOUT).await else { return };
    let (from_client, to_client) = client.split();
    let (from_service, to_service) = tokio::io::split(service);
    let calls = Calls { peer, inbox, waiting: Mutex::default() };
    tokio::select! {
        _ = forward(from_client, to_service, |frame| calls.on_request(frame)) => {}
        _ = forward(from_service, to_client, |frame| calls.on_response(frame)) => {}
    }
}

/// After an invalid frame, the rest of the stream is forwarded without being parsed.
async fn forward(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    on_frame: impl Fn(Frame),
) -> io::Result<u64> {
    let mut from = BufReader::new(from);
    loop {
        let mut reader = Reader::new(&mut from);
        let result = reader.frame().await.map(&on_frame);
        to.write_all(&reader.taken).await?;
        if result.is_err() {
            return tokio::io::copy(&mut from, &mut to).await;
        }
    }
}

struct Calls {
    peer: IpAddr,
    inbox: Inbox,
    waiting: Mutex<BTreeMap<u32, (Exchange, Grammar)>>,
}

impl Calls {
    fn on_request(&self, Frame { kind, id, serialiser, class, mut header, content }: Frame) {
        let Kind::Request { expects_response } = kind else { return };
        // An unreadable body cannot be searched for credentials, so the journal only counts the call.
        let is_readable = serialiser == HESSIAN && content.len() <= MAX_BODY;
        let dialect = if is_readable { Dialect::of(&content, Grammar::Draft) } else { None };
        let grammar = dialect.as_ref().map_or(Grammar::Draft, |dialect| dialect.grammar);
        let version = if grammar == Grammar::Draft { 3 } else { 4 };
        header.insert(0, ("Content-Type".into(), format!("{MEDIA_TYPE}; version={version}").into()));
        let path = Value::encoded(Codec::Path, Value::Text(class), None).to_text();
        let request = Message { headers: header, body: dialect.map(|_| content) };
        let exchange = Exchange::new(self.peer, "BOLT", format!("bolt://service{path}"), request);
        if !expects_response {
            return self.inbox.offer(exchange);
        }
        let mut waiting = self.waiting();
        waiting.insert(id, (exchange, grammar));
        if waiting.len() > MAX_WAITING
            && let Some((_, (oldest, _))) = waiting.pop_first()
        {
            self.inbox.offer(oldest);
        }
    }

    fn on_response(&self, frame: Frame) {
        let Kind::Response { status } = frame.kind else { return };
        let Some((exchange, grammar)) = self.waiting().remove(&frame.id) else { return };
        let response = spanfuzz_bolt::to_response(status, frame, grammar);
        let is_readable = response.body.len() < MAX_BODY && response.body.as_str().is_some();
        let message =
            Message { body: is_readable.then(|| response.body.to_vec()), headers: response.headers };
        self.inbox.offer(Exchange { response: Some((response.status, message)), ..exchange });
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<u32, (Exchange, Grammar)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        for (exchange, _) in std::mem::take(&mut *self.waiting()).into_values() {
            self.inbox.offer(exchange);
        }
    }
}
