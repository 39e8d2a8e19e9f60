//! Groups lines into visits. A visit is what one user did without a long pause, and a campaign imports it as a whole.
//!
//! A visit is published early, so that its seeds are fresh. When it has grown, it is published again from its
//! start, since a later request may need what an earlier one created.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// A pause this long ends a visit, as it ends a scenario in the importer.
const END_PAUSE: Duration = Duration::from_secs(5 * 60);

/// A visit that has doubled in length is published at the first pause of this length.
const SHORT_PAUSE: Duration = Duration::from_secs(3);

/// Every line is published within this time.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

const MAX_LINES: usize = 256;
const MAX_BYTES: usize = 1 << 20;

/// When the open visits hold more than this, the half that has been idle longest is ended.
const MAX_OPEN_BYTES: usize = 64 << 20;

/// A visit as it was when it was published.
pub struct Visit {
    /// This is the same each time that the visit is published.
    pub name: String,
    pub text: Vec<u8>,
}

struct OpenVisit {
    number: u64,
    text: Vec<u8>,
    lines: usize,
    published: usize,
    /// When the oldest unpublished line arrived.
    waiting_since: Option<Instant>,
    last: Instant,
}

#[derive(Default)]
pub struct Visits {
    open: HashMap<u64, OpenVisit>,
    count: u64,
}

impl Visits {
    /// Returns the visit if this line fills it.
    pub fn add(&mut self, user: u64, line: &[u8], now: Instant) -> Option<Visit> {
        self.count += 1;
        let new = OpenVisit {
            number: self.count,
            text: Vec::new(),
            lines: 0,
            published: 0,
            waiting_since: None,
            last: now,
        };
        let open = self.open.entry(user).or_insert(new);
        open.text.extend_from_slice(line);
        open.lines += 1;
        open.last = now;
        open.waiting_since.get_or_insert(now);
        let is_full = open.lines >= MAX_LINES || open.text.len() >= MAX_BYTES;
        if is_full { self.open.remove(&user)?.publish(user) } else { None }
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<Visit> {
        let eviction_time = self.eviction_time();
        let mut due = Vec::new();
        self.open.retain(|&user, open| {
            let has_ended = now - open.last >= END_PAUSE || Some(open.last) <= eviction_time;
            let has_doubled = open.lines >= 2 * open.published && now - open.last >= SHORT_PAUSE;
            if has_ended || has_doubled || open.waiting_since.is_some_and(|since| now - since >= LONGEST_WAIT)
            {
                due.extend(open.publish(user));
            }
            !has_ended
        });
        due
    }

    pub fn take_all(&mut self) -> Vec<Visit> {
        self.open.drain().filter_map(|(user, mut open)| open.publish(user)).collect()
    }

    /// If the open visits use too much memory, returns a time. Visits that have been idle since then must end.
    fn eviction_time(&self) -> Option<Instant> {
        if self.open.values().map(|open| open.text.len()).sum::<usize>() <= MAX_OPEN_BYTES {
            return None;
        }
        let mut times: Vec<_> = self.open.values().map(|open| open.last).collect();
        Some(*times.select_nth_unstable(self.open.len() / 2).1)
    }
}

impl OpenVisit {
    fn publish(&mut self, user: u64) -> Option<Visit> {
        self.waiting_since.take()?;
        self.published = self.lines;
        Some(Visit { name: format!("{user:016x}.{}", self.number), text: self.text.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(visits: Vec<Visit>) -> Vec<String> {
        visits.into_iter().map(|visit| String::from_utf8(visit.text).unwrap()).collect()
    }

    #[test]
    fn a_visit_is_published_at_a_pause_and_again_when_it_has_grown() {
        let (mut visits, start) = (Visits::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        visits.add(1, b"a", at(0));
        visits.add(2, b"x", at(2));
        visits.add(1, b"b", at(1));
        assert!(visits.take_due(at(3)).is_empty());
        assert_eq!(texts(visits.take_due(at(4))), ["ab"]);
        visits.add(1, b"c", at(5));
        assert_eq!(texts(visits.take_due(at(20))), ["x"]);
        assert_eq!(texts(visits.take_due(at(35))), ["abc"]);

        assert!(visits.take_due(at(305)).is_empty());
        visits.add(1, b"d", at(306));
        assert_eq!(texts(visits.take_all()), ["d"]);
    }

    #[test]
    fn a_user_who_never_pauses_has_many_visits() {
        let (mut visits, now) = (Visits::default(), Instant::now());
        let full: Vec<_> = (0..2 * MAX_LINES).filter_map(|_| visits.add(1, b"a", now)).collect();
        assert!(matches!(&full[..], [one, other] if one.name != other.name && one.text.len() == MAX_LINES));
    }
}
