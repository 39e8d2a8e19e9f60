//! Handles a request or a message in its span. The span reports however the handling ends.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use crate::frames::Payload;
use crate::hooks::panics;
use crate::link::Links;
use crate::scope::{self, Assignment, Cause, Scope};
use crate::span::{Hold, Span};
use crate::tag::Tag;
use crate::total;

pub struct Handler {
    pub span: Arc<Span>,
    pub status: u16,
    scope: Scope,
    /// This is set if the first report was sent before the body ended.
    streaming: Option<Hold>,
}

impl Handler {
    /// Opens a span if the request needs one. `served` is called only if the tag asks for payloads.
    pub fn open(links: &Links, tag: Option<Tag>, served: impl FnOnce() -> Payload) -> Option<Self> {
        if tag.is_none() && !total::is_counted() {
            scope::with_current(serve_untagged);
            return None;
        }
        // A hook further out has opened the span already.
        if scope::current_span().is_some_and(|span| span.tag == tag) {
            return None;
        }
        panics::install();
        let span = Span::open(tag, tag.and_then(|tag| links.subscriber(tag.prefix)));
        span.edit_served(|payload| *payload = served());
        Some(Self { scope: Scope::new(Cause::Span(span.clone()), None), span, status: 0, streaming: None })
    }

    /// Sends the first report now. A pending body may never finish, so the rest of it is late work.
    pub fn stream(&mut self) {
        if self.streaming.is_none() {
            self.streaming = Some(Hold::new(self.span.clone()));
            self.span.end_handler(self.status);
        }
    }
}

impl AsRef<Handler> for Handler {
    fn as_ref(&self) -> &Self {
        self
    }
}

/// An untagged request gets no scope of its own, which would cost time. It runs in that of its connection.
fn serve_untagged(connection: &Scope) {
    if !matches!(connection.assignment.borrow().cause, Cause::Untagged) {
        connection.reassign(Assignment { cause: Cause::Untagged, ..Assignment::default() });
    }
    connection.worker.set(None);
}

impl Drop for Handler {
    fn drop(&mut self) {
        self.span.finish_served();
        if self.streaming.is_none() {
            self.span.end_handler(self.status);
        }
    }
}

/// Runs `work` in the handler's span. A panic is reported before it can close the connection.
pub fn run<T>(handler: &mut Option<impl AsRef<Handler>>, work: impl FnOnce() -> T) -> T {
    let Some(Handler { span, scope, .. }) = handler.as_ref().map(AsRef::as_ref) else { return work() };
    match scope.enter(|| panic::catch_unwind(AssertUnwindSafe(work))) {
        Ok(result) => result,
        Err(payload) => {
            // The service may have replaced the agent's panic hook.
            if span.panic_count() == 0 {
                span.add_panic(|| panics::describe(&*payload, String::new()));
            }
            *handler = None;
            panic::resume_unwind(payload)
        }
    }
}
