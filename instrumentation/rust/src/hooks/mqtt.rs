//! Opens a span for a tagged MQTT message, and tags what a span publishes over MQTT 5.

use std::future::poll_fn;
use std::pin::pin;

use crate::frames::{Call, MAX_MESSAGE, Payload, cut};
use crate::hooks::handler::{self, Handler};
use crate::link::Links;
use crate::scope;
use crate::tag::{self, Tag};

const PROTOCOL: &str = "mqtt";

/// Opens spans for MQTT messages. [`mqtt`](crate::mqtt) returns one.
#[derive(Clone, Copy)]
pub struct Mqtt(pub(crate) Option<&'static Links>);

impl Mqtt {
    /// Looks for the tag of a received message. For MQTT 3.1.1, which has no user properties, pass `[]`.
    pub fn delivery<'a>(
        self,
        topic: impl AsRef<[u8]>,
        payload: &[u8],
        user_properties: impl IntoIterator<Item = &'a (String, String)>,
    ) -> Delivery {
        let topic = topic.as_ref();
        Delivery(self.0.and_then(|links| {
            let tag = Tag::find(baggage(user_properties)).or_else(|| links.take_expected(topic, payload));
            Handler::open(links, tag, || {
                let mut served = Payload::served(PROTOCOL, operation(topic));
                served.request.extend(payload);
                served
            })
        }))
    }
}

/// A received message. Its span ends when it has been handled.
#[must_use = "call `handle` or `run` with the work that the message causes"]
pub struct Delivery(Option<Handler>);

impl Delivery {
    /// Runs a future in the message's span. The result can be awaited at once, or spawned.
    pub async fn handle<F: Future>(mut self, work: F) -> F::Output {
        let mut work = pin!(work);
        let outcome = poll_fn(|context| handler::run(&mut self.0, || work.as_mut().poll(context))).await;
        self.end(outcome)
    }

    /// Runs a function in the message's span.
    pub fn run<T>(mut self, work: impl FnOnce() -> T) -> T {
        let outcome = handler::run(&mut self.0, work);
        self.end(outcome)
    }

    fn end<T>(mut self, outcome: T) -> T {
        if let Some(handler) = &mut self.0 {
            handler.status = 200;
        }
        outcome
    }
}

/// The call is recorded when the client accepts the message, since a publisher gets no response.
#[unsafe(no_mangle)]
fn spanfuzz_publish(topic: &[u8], user_properties: &mut Vec<(String, String)>) {
    let Some(span) = scope::current_span() else { return };
    let Some(mut tag) = span.tag else { return };
    if span.has_subscriber() {
        tag.call = tag::new_id();
        let operation = operation(topic);
        let error = String::new();
        span.add_call(Call { id: tag.call, ack: 0, protocol: PROTOCOL, operation, status: 200, error });
    }
    let value = String::from_utf8_lossy(&tag.join(baggage(&*user_properties))).into_owned();
    user_properties.retain(|(name, _)| name != "baggage");
    user_properties.push(("baggage".into(), value));
}

fn baggage<'a>(properties: impl IntoIterator<Item = &'a (String, String)>) -> impl Iterator<Item = &'a [u8]> {
    properties.into_iter().filter(|(name, _)| name == "baggage").map(|(_, value)| value.as_bytes())
}

fn operation(topic: &[u8]) -> String {
    cut(format!("PUBLISH {}", String::from_utf8_lossy(topic)), MAX_MESSAGE)
}
