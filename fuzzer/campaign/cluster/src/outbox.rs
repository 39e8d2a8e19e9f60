//! What waits for the broker, and what the broker is known to hold.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::parcel::MAX_BODY;

const MAX_WAITING: usize = 128 << 20;

/// Something to keep in a stream.
#[derive(Clone)]
pub struct Post {
    /// Words with dots between them. Boxes that have the same to say use the same key, and it is sent once.
    pub key: String,
    pub body: Arc<[u8]>,
    /// Whether it takes the place of what the key holds. Otherwise the first to come stands.
    pub replaces: bool,
}

#[derive(Default)]
pub struct Outbox {
    waiting: BTreeMap<String, Post>,
    bytes: usize,
    /// By the hash of a key, the digest of its body.
    held: HashMap<u64, u64>,
    /// Whether the stream may lack something that is not waiting here.
    is_lacking: bool,
}

impl Outbox {
    /// Returns whether there was room.
    pub fn add(&mut self, post: Post) -> bool {
        if post.body.len() > MAX_BODY {
            return false;
        }
        if !post.replaces && (self.waiting.contains_key(&post.key) || self.digest(&post.key).is_some()) {
            return true;
        }
        if self.bytes + post.body.len() > MAX_WAITING {
            self.is_lacking = true;
            return false;
        }
        self.bytes += post.body.len();
        self.bytes -= self.waiting.insert(post.key.clone(), post).map_or(0, |old| old.body.len());
        true
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Some posts to send. They wait on until [`Outbox::sent`].
    pub fn next(&self, most: usize) -> Vec<Post> {
        self.waiting.values().take(most).cloned().collect()
    }

    pub fn sent(&mut self, post: &Post) {
        if self.waiting.get(&post.key).is_some_and(|waiting| Arc::ptr_eq(&waiting.body, &post.body)) {
            self.remove(&post.key);
        }
    }

    pub fn digest(&self, key: &str) -> Option<u64> {
        self.held.get(&xxh3_64(key.as_bytes())).copied()
    }

    /// Notes what the stream holds under a key.
    pub fn hold(&mut self, key: &str, body: &[u8]) {
        self.held.insert(xxh3_64(key.as_bytes()), xxh3_64(body));
        if self.waiting.get(key).is_some_and(|waiting| !waiting.replaces) {
            self.remove(key);
        }
    }

    /// For a stream of which nothing is known.
    pub fn forget(&mut self) {
        self.held.clear();
        self.is_lacking = true;
    }

    /// Whether it is time to be offered everything again.
    pub fn take_lack(&mut self) -> bool {
        self.waiting.is_empty() && std::mem::take(&mut self.is_lacking)
    }

    fn remove(&mut self, key: &str) {
        self.bytes -= self.waiting.remove(key).map_or(0, |post| post.body.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post(key: &str, body: &[u8], replaces: bool) -> Post {
        Post { key: key.into(), body: body.into(), replaces }
    }

    #[test]
    fn what_the_stream_holds_is_not_sent_unless_it_is_replaced() {
        let mut outbox = Outbox::default();
        outbox.add(post("a", b"ours", false));
        outbox.hold("a", b"theirs");
        outbox.add(post("a", b"ours", false));
        assert_eq!(outbox.len(), 0);

        outbox.add(post("a", b"first", true));
        let under_way = outbox.next(1);
        outbox.add(post("a", b"second", true));
        outbox.sent(&under_way[0]);
        assert_eq!(&*outbox.next(1)[0].body, b"second");
    }

    #[test]
    fn what_found_no_room_is_asked_for_when_there_is() {
        let (mut outbox, large) = (Outbox::default(), post("", &vec![0; MAX_BODY], false));
        let taken = (0..9).filter(|key| outbox.add(Post { key: key.to_string(), ..large.clone() })).count();
        assert_eq!(taken, MAX_WAITING / MAX_BODY);
        assert!(!outbox.take_lack());
        outbox.next(taken).iter().for_each(|post| outbox.sent(post));
        assert!(outbox.take_lack() && !outbox.take_lack());
    }
}
