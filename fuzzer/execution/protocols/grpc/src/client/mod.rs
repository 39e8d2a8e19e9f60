//! Sends steps as calls. All of a call's messages go out at once, and then its side of the stream is closed.

mod connection;
mod metadata;
mod outcome;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Error, MAX_BODY, Target};
use tokio::time::Instant;

pub(crate) use self::connection::{Call, Channel, End};
pub(crate) use self::metadata::Metadata;
pub use self::outcome::PROVOKED;
use self::outcome::Sent;
use crate::Method;

/// How long a server's stream is read. Nothing tells a watch from a slow stream but experience, so a method's
/// time starts long, shrinks while its streams stay open, and grows again while they end.
const LONGEST_READ: Duration = Duration::from_secs(2);
const SHORTEST_READ: Duration = Duration::from_millis(30);

/// After a call's own deadline, the server has this long to say so.
const GRACE: Duration = Duration::from_millis(50);

/// When this many schemas have been parsed, they are forgotten.
const MAX_METHODS: usize = 4096;

pub struct Client {
    channel: Channel,
    methods: RefCell<AHashMap<Text, Rc<Called>>>,
}

/// A method that has been called, and how long its streams are read.
struct Called {
    method: Method,
    read_time: Cell<Duration>,
}

impl Client {
    /// `patience` bounds each connection attempt, and each call.
    pub fn new(target: Target, patience: Duration) -> Self {
        Self { channel: Channel::new(target, patience), methods: RefCell::default() }
    }

    pub fn target(&self) -> &Target {
        &self.channel.target
    }

    /// Checks that the target accepts connections, without making a call.
    pub async fn reach(&self) -> Result<(), Error> {
        self.channel.reach().await
    }

    /// Makes the call, with `tag` as further metadata. Of the step's tree it needs only the schema, so whatever
    /// rules did to the request counts.
    pub async fn send(
        &self,
        request: &Request,
        tree: &Value,
        tag: &[(&str, String)],
    ) -> Result<Response, Failure> {
        let Called { method, read_time } = &*self.called(tree)?;
        let Metadata { map, deadline, gzip, form } = Metadata::new(&request.headers, tag);
        let (frames, body_form) = method.frames(request.body.as_deref().unwrap_or_default(), gzip);
        let (patience, is_stream) = (self.channel.patience, method.descriptor.is_server_streaming());
        let deadline = deadline.filter(|&deadline| deadline < patience);
        let ours = if is_stream { read_time.get().min(patience / 2) } else { patience };
        let wait = deadline.map_or(ours, |deadline| ours.min(deadline + GRACE));

        let call =
            Call { path: request.path(), metadata: map, frames: frames.into(), wait, max_bytes: MAX_BODY };
        let started = Instant::now();
        let answer = self.channel.call(&call).await?;
        let is_overdue = deadline.is_some_and(|deadline| started.elapsed() >= deadline);
        if is_stream && !is_overdue {
            read_time.set(match answer.end {
                End::Late => (read_time.get() / 4).max(SHORTEST_READ),
                End::Whole if !answer.frames.is_empty() => (read_time.get() * 2).min(LONGEST_READ),
                _ => read_time.get(),
            });
        }
        let sent = Sent { method, form: form.max(body_form), is_hurried: deadline.is_some(), is_overdue };
        outcome::response(&answer, &sent)
    }

    fn called(&self, tree: &Value) -> Result<Rc<Called>, Failure> {
        let schema = tree.field(crate::step::SCHEMA).map(Value::to_text).unwrap_or_default();
        let mut methods = self.methods.borrow_mut();
        if let Some(called) = methods.get(&schema) {
            return Ok(called.clone());
        }
        if methods.len() >= MAX_METHODS {
            methods.clear();
        }
        let damaged = |why| Failure::Garbled(format!("the step's schema is damaged: {why}"));
        let method = Method::open(schema.clone()).map_err(damaged)?;
        let called = Rc::new(Called { method, read_time: Cell::new(LONGEST_READ) });
        Ok(methods.entry(schema).or_insert(called).clone())
    }
}
