//! The messages that wait to be sent, and a record of what the broker already stores.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::frame::MAX_BODY;

const MAX_QUEUED_BYTES: usize = 128 << 20;

/// An encoded message to store in a stream.
#[derive(Clone)]
pub struct OutgoingMessage {
    /// Part of a NATS subject. Nodes give the same content the same key, so it is sent only once.
    pub key: String,
    pub body: Arc<[u8]>,
    /// Whether the message overwrites what is stored under its key. Otherwise the first message is kept.
    pub replaces: bool,
}

#[derive(Default)]
pub struct Outbox {
    waiting: BTreeMap<String, OutgoingMessage>,
    bytes: usize,
    /// The digest of each body that the stream stores, by the hash of its key.
    stored: HashMap<u64, u64>,
    /// Whether the stream may lack something that is not waiting here.
    is_resend_needed: bool,
}

impl Outbox {
    /// Returns false if the message is too large or the outbox is full.
    pub fn add(&mut self, message: OutgoingMessage) -> bool {
        if message.body.len() > MAX_BODY {
            return false;
        }
        if !message.replaces
            && (self.waiting.contains_key(&message.key) || self.stored_digest(&message.key).is_some())
        {
            return true;
        }
        if self.bytes + message.body.len() > MAX_QUEUED_BYTES {
            self.is_resend_needed = true;
            return false;
        }
        self.bytes += message.body.len();
        self.bytes -= self.waiting.insert(message.key.clone(), message).map_or(0, |old| old.body.len());
        true
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Returns some messages to send. They stay queued until [`Outbox::mark_sent`].
    pub fn peek(&self, limit: usize) -> Vec<OutgoingMessage> {
        self.waiting.values().take(limit).cloned().collect()
    }

    pub fn mark_sent(&mut self, message: &OutgoingMessage) {
        if self.waiting.get(&message.key).is_some_and(|waiting| Arc::ptr_eq(&waiting.body, &message.body)) {
            self.remove(&message.key);
        }
    }

    pub fn stored_digest(&self, key: &str) -> Option<u64> {
        self.stored.get(&xxh3_64(key.as_bytes())).copied()
    }

    /// Records what the stream stores under a key.
    pub fn mark_stored(&mut self, key: &str, body: &[u8]) {
        self.stored.insert(xxh3_64(key.as_bytes()), xxh3_64(body));
        if self.waiting.get(key).is_some_and(|waiting| !waiting.replaces) {
            self.remove(key);
        }
    }

    /// Starts again with a stream whose contents are unknown.
    pub fn forget_stored(&mut self) {
        self.stored.clear();
        self.is_resend_needed = true;
    }

    /// Returns whether the owner should now post everything again. That waits until the outbox is empty.
    pub fn take_resend_needed(&mut self) -> bool {
        self.waiting.is_empty() && std::mem::take(&mut self.is_resend_needed)
    }

    fn remove(&mut self, key: &str) {
        self.bytes -= self.waiting.remove(key).map_or(0, |message| message.body.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(key: &str, body: &[u8], replaces: bool) -> OutgoingMessage {
        OutgoingMessage { key: key.into(), body: body.into(), replaces }
    }

    #[test]
    fn a_stored_key_is_only_sent_again_to_replace_it() {
        let mut outbox = Outbox::default();
        outbox.add(message("a", b"ours", false));
        outbox.mark_stored("a", b"theirs");
        outbox.add(message("a", b"ours", false));
        assert_eq!(outbox.len(), 0);

        outbox.add(message("a", b"first", true));
        let in_flight = outbox.peek(1);
        outbox.add(message("a", b"second", true));
        outbox.mark_sent(&in_flight[0]);
        assert_eq!(&*outbox.peek(1)[0].body, b"second");
    }

    #[test]
    fn a_full_outbox_asks_for_a_resend_once_it_is_empty() {
        let mut outbox = Outbox::default();
        let large = message("", &vec![0; MAX_BODY], false);
        let taken = (0..9)
            .filter(|key| outbox.add(OutgoingMessage { key: key.to_string(), ..large.clone() }))
            .count();
        assert_eq!(taken, MAX_QUEUED_BYTES / MAX_BODY);
        assert!(!outbox.take_resend_needed());
        for message in outbox.peek(taken) {
            outbox.mark_sent(&message);
        }
        assert!(outbox.take_resend_needed() && !outbox.take_resend_needed());
    }
}
