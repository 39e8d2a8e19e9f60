//! Groups exchanges into scenarios. A scenario is one user's requests to one site, without a long pause.

use std::collections::{HashMap, VecDeque};

use spanfuzz_ir::Text;

use crate::exchange::Exchange;

/// A pause longer than this ends a scenario.
const WINDOW_MS: u64 = 5 * 60 * 1000;

/// The size limits of a scenario, and therefore of the search for references.
const MAX_EXCHANGES: usize = 512;
const MAX_BYTES: usize = 16 << 20;

/// The limit on request values in a scenario. All its requests are decoded at once, and a value takes far more memory
/// in a tree than as text.
const MAX_VALUES: usize = 100_000;

/// When the open scenarios use more memory than this, the least recently used ones are closed early.
const MAX_OPEN_BYTES: usize = 48 << 20;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Key {
    site: Option<String>,
    user: Option<Text>,
}

#[derive(Default)]
pub struct Scenario {
    pub site: Option<String>,
    pub exchanges: Vec<Exchange>,
    bytes: usize,
    /// An estimate of the number of values in its request bodies.
    values: usize,
    /// The positions of its first and last exchanges in the input.
    first: u64,
    last: u64,
}

#[derive(Default)]
pub struct Scenarios {
    open: HashMap<Key, Scenario>,
    open_bytes: usize,
    closed: VecDeque<Scenario>,
    count: u64,
}

impl Scenarios {
    /// Adds an exchange to its user's scenario. Returns `false`, and drops the exchange, if it is a duplicate.
    pub fn add(&mut self, site: Option<String>, exchange: Exchange) -> bool {
        let key = Key { site, user: exchange.user.clone() };
        if let Some(scenario) = self.open.get(&key) {
            let times = scenario.exchanges.last().and_then(|last| last.time.zip(exchange.time));
            if times.is_some_and(|(before, now)| before.abs_diff(now) > WINDOW_MS) {
                self.close(&key);
            } else if scenario.is_repeated_by(&exchange) {
                return false;
            }
        }
        self.push(key, exchange);
        true
    }

    /// Adds an exchange without grouping by site or user.
    pub fn add_in_order(&mut self, exchange: Exchange) {
        self.push(Key::default(), exchange);
    }

    fn push(&mut self, key: Key, exchange: Exchange) {
        self.count += 1;
        let opened = || Scenario { site: key.site.clone(), first: self.count, ..Scenario::default() };
        let scenario = self.open.entry(key.clone()).or_insert_with(opened);
        // A `Vec` starts with room for four exchanges, which matters when there are many short scenarios.
        let size =
            exchange.size() + if scenario.exchanges.is_empty() { 4 * size_of::<Exchange>() } else { 0 };
        self.open_bytes += size;
        scenario.bytes += size;
        let body = exchange.request.body.as_deref().unwrap_or_default();
        scenario.values += memchr::memchr3_iter(b',', b'&', b'<', body).count();
        scenario.last = self.count;
        scenario.exchanges.push(exchange);
        if scenario.exchanges.len() >= MAX_EXCHANGES
            || scenario.bytes > MAX_BYTES
            || scenario.values > MAX_VALUES
        {
            self.close(&key);
        }
        if self.open_bytes > MAX_OPEN_BYTES {
            self.close_while(|scenario| scenario.last, MAX_OPEN_BYTES * 3 / 4);
        }
    }

    fn close(&mut self, key: &Key) {
        if let Some(scenario) = self.open.remove(key) {
            self.open_bytes -= scenario.bytes;
            self.closed.push_back(scenario);
        }
    }

    /// Closes scenarios in the given order until the open ones use at most `bytes`.
    fn close_while(&mut self, order: fn(&Scenario) -> u64, bytes: usize) {
        let mut keys: Vec<(u64, Key)> =
            self.open.iter().map(|(key, open)| (order(open), key.clone())).collect();
        keys.sort_unstable_by_key(|(position, _)| *position);
        for (_, key) in keys {
            if self.open_bytes > bytes {
                self.close(&key);
            }
        }
    }

    pub fn close_all(&mut self) {
        self.close_while(|scenario| scenario.first, 0);
    }

    pub fn next_closed(&mut self) -> Option<Scenario> {
        self.closed.pop_front()
    }
}

impl Scenario {
    /// Detects polling and retries: the same request and response as before, with no write in between.
    fn is_repeated_by(&self, new: &Exchange) -> bool {
        let since_write = self.exchanges.iter().rposition(|old| !old.is_read()).unwrap_or(0);
        self.exchanges[since_write..].iter().any(|old| {
            let (ours, theirs) = (&old.request, &new.request);
            let own_headers = ours.headers == theirs.headers || new.time.is_some();
            (&ours.target, &ours.method, &ours.body) == (&theirs.target, &theirs.method, &theirs.body)
                && own_headers
                && new.captures.is_empty()
                && (old.response.status, &old.response.body) == (new.response.status, &new.response.body)
                && old.response.header("location") == new.response.header("location")
        })
    }
}
