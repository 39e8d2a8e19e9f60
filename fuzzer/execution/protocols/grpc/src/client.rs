//! Sends steps as calls. All of a call's messages are sent at once, and then the client closes its side of the stream.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use ahash::AHashMap;
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Text, Value};
use spanfuzz_observation::Failure;
use spanfuzz_protobuf::{Method, SCHEMA};
use spanfuzz_transport::{Error, LocalFuture, MAX_BODY, ProtocolClient, ReadTime, Tag, Target};
use tokio::time::Instant;

use crate::connection::{Call, Channel, End};
use crate::metadata::Metadata;
use crate::outcome::{self, Sent};

/// After a call's deadline, the server has this long to report that it has expired.
const GRACE: Duration = Duration::from_millis(50);

/// The cache of parsed schemas is cleared when it reaches this size.
const MAX_METHODS: usize = 4096;

pub struct Client {
    channel: Channel,
    methods: RefCell<AHashMap<Text, Rc<CachedMethod>>>,
}

/// A parsed method, and how long its streams are read.
struct CachedMethod {
    method: Method,
    read_time: Cell<ReadTime>,
}

impl Client {
    /// `timeout` limits each connection attempt, and each call.
    pub fn new(target: Target, timeout: Duration) -> Self {
        Self { channel: Channel::new(target, timeout), methods: RefCell::default() }
    }

    /// Makes a call with `tag` as extra metadata. Only the schema is read from `tree`, so any changes that rules made
    /// to `request` take effect.
    pub async fn call(
        &self,
        request: &Request,
        tree: &Value,
        tag: &[(&str, String)],
    ) -> Result<Response, Failure> {
        let CachedMethod { method, read_time } = &*self.cached(tree)?;
        let Metadata { map, deadline, gzip, validity } = Metadata::new(&request.headers, tag);
        let (frames, body_validity) = method.frames(request.body.as_deref().unwrap_or_default(), gzip);
        let timeout = self.channel.timeout;
        let is_stream = method.descriptor().is_server_streaming();
        let deadline = deadline.filter(|&deadline| deadline < timeout);
        let limit = if is_stream { read_time.get().within(timeout) } else { timeout };
        let wait = deadline.map_or(limit, |deadline| limit.min(deadline + GRACE));

        let call =
            Call { path: request.path(), metadata: map, frames: frames.into(), wait, max_bytes: MAX_BODY };
        let started = Instant::now();
        let reply = self.channel.call(&call).await?;
        let is_overdue = deadline.is_some_and(|deadline| started.elapsed() >= deadline);
        if is_stream && !is_overdue {
            read_time.set(match reply.end {
                End::TimedOut => read_time.get().after_open_stream(),
                End::Complete if !reply.frames.is_empty() => read_time.get().after_ended_stream(),
                End::Complete | End::TooLong | End::Reset => read_time.get(),
            });
        }
        let sent = Sent {
            method,
            validity: validity.max(body_validity),
            has_short_deadline: deadline.is_some(),
            is_overdue,
        };
        outcome::response(&reply, &sent)
    }

    fn cached(&self, tree: &Value) -> Result<Rc<CachedMethod>, Failure> {
        let schema = tree.field(SCHEMA).map(Value::to_text).unwrap_or_default();
        let mut methods = self.methods.borrow_mut();
        if let Some(cached) = methods.get(&schema) {
            return Ok(cached.clone());
        }
        if methods.len() >= MAX_METHODS {
            methods.clear();
        }
        let damaged = |why| Failure::Garbled(format!("the step's schema is damaged: {why}"));
        let method = Method::open(schema.clone()).map_err(damaged)?;
        let cached = Rc::new(CachedMethod { method, read_time: Cell::new(ReadTime::LONGEST) });
        Ok(methods.entry(schema).or_insert(cached).clone())
    }
}

impl ProtocolClient for Client {
    fn reach(&self) -> LocalFuture<'_, Result<(), Error>> {
        Box::pin(self.channel.reach())
    }

    fn send<'a>(
        &'a self,
        request: &'a Request,
        tree: &'a Value,
        tag: Tag,
    ) -> LocalFuture<'a, Result<Response, Failure>> {
        Box::pin(async move { self.call(request, tree, &tag.headers()).await })
    }
}
