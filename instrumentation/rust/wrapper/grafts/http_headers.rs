//! The headers of the `http` crate, for the agent.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::headers::Headers;

impl Headers for HeaderMap {
    fn value(&self, name: &'static str, skipped: usize) -> Option<&[u8]> {
        // A request has few headers, so comparing their names is cheaper than parsing and hashing this one.
        let mut named = self.iter().filter(|(other, _)| other.as_str() == name);
        named.nth(skipped).map(|(_, value)| value.as_bytes())
    }

    fn set(&mut self, name: &'static str, value: &[u8]) {
        // `insert` would panic if the map were full.
        if let (Ok(value), ..24_000) = (HeaderValue::from_bytes(value), self.len()) {
            self.insert(HeaderName::from_static(name), value);
        }
    }

    fn delete(&mut self, name: &'static str) {
        self.remove(name);
    }
}
