//! The recorder's side of one client's connection. It passes every byte on, and notes each call with its answer.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use spanfuzz_ir::codec::hessian::{Dialect, Grammar, MEDIA_TYPE};
use spanfuzz_ir::{Codec, Value};
use spanfuzz_record::{Exchange, Inbox, MAX_BODY, Message, Relay};
use spanfuzz_transport::Target;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::answer;
use crate::frame::{Frame, HESSIAN, Kind, Reader};

const PATIENCE: Duration = Duration::from_secs(30);

/// When so many calls wait for their answers, the oldest is recorded without one.
const MAX_WAITING: usize = 256;

/// Forwards each connection to the target.
pub fn relay(target: Target) -> Relay {
    Arc::new(move |client, peer, inbox| Box::pin(serve(client, peer, target.clone(), inbox)))
}

/// Ends when either side closes the connection. Bolt has no use for half of one.
async fn serve(mut client: TcpStream, peer: IpAddr, target: Target, inbox: Inbox) {
    let Ok(service) = target.connect(&[], PATIENCE).await else { return };
    let _ = client.set_nodelay(true);
    let ((from_client, to_client), (from_service, to_service)) = (client.split(), tokio::io::split(service));
    let calls = Calls { peer, inbox, waiting: Mutex::default() };
    tokio::select! {
        _ = forward(from_client, to_service, |frame| calls.ask(frame)) => {}
        _ = forward(from_service, to_client, |frame| calls.answer(frame)) => {}
    }
}

/// After what is no frame, the rest passes unread.
async fn forward(
    from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    note: impl Fn(Frame),
) -> io::Result<u64> {
    let mut from = BufReader::new(from);
    loop {
        let mut reader = Reader::new(&mut from);
        let noted = reader.frame().await.map(&note);
        to.write_all(&reader.taken).await?;
        if noted.is_err() {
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
    fn ask(&self, Frame { kind, id, serialiser, class, mut header, content }: Frame) {
        let Kind::Request { is_answered } = kind else { return };
        // What cannot be read cannot be searched for credentials, so the journal only counts it.
        let is_legible = serialiser == HESSIAN && content.len() <= MAX_BODY;
        let dialect = is_legible.then(|| Dialect::of(&content, Grammar::Draft)).flatten();
        let grammar = dialect.as_ref().map_or(Grammar::Draft, |dialect| dialect.grammar);
        let version = if grammar == Grammar::Draft { 3 } else { 4 };
        header.insert(0, ("Content-Type".into(), format!("{MEDIA_TYPE}; version={version}").into()));
        let path = Value::encoded(Codec::Path, Value::Text(class), None).to_text();
        let request = Message { headers: header, body: dialect.map(|_| content) };
        let exchange = Exchange::new(self.peer, "BOLT", format!("bolt://service{path}"), request);
        if !is_answered {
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

    fn answer(&self, frame: Frame) {
        let Kind::Response { status } = frame.kind else { return };
        let Some((exchange, grammar)) = self.waiting().remove(&frame.id) else { return };
        let response = answer::response(status, frame, grammar);
        let is_legible = response.body.len() < MAX_BODY && response.body.as_str().is_some();
        let message = Message { body: is_legible.then(|| response.body.to_vec()), headers: response.headers };
        self.inbox.offer(Exchange { response: Some((response.status, message)), ..exchange });
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<u32, (Exchange, Grammar)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Calls {
    fn drop(&mut self) {
        let unanswered = std::mem::take(&mut *self.waiting());
        unanswered.into_values().for_each(|(exchange, _)| self.inbox.offer(exchange));
    }
}
