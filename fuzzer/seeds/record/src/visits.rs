//! Gathers lines into visits: what one user did without a long pause. A campaign takes a visit as a whole.
//!
//! A visit is given out early, so that its seeds are fresh, and again from its start when it has grown, since a later
//! request may need what an earlier one made.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// A pause this long ends a visit, as it ends a scenario in the importer.
const END: Duration = Duration::from_secs(5 * 60);

/// A visit that has doubled is given out at the first pause of this length.
const LULL: Duration = Duration::from_secs(3);

/// No line waits longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

const MAX_LINES: usize = 256;
const MAX_BYTES: usize = 1 << 20;

/// When the open visits hold more than this, the longer idle half of them end.
const MAX_OPEN_BYTES: usize = 64 << 20;

/// A visit so far.
pub struct Visit {
    /// The same each time that it is given out.
    pub name: String,
    pub text: Vec<u8>,
}

struct Open {
    number: u64,
    text: Vec<u8>,
    lines: usize,
    given: usize,
    /// When the first line came that has not been given out.
    waiting: Option<Instant>,
    last: Instant,
}

#[derive(Default)]
pub struct Visits {
    open: HashMap<u64, Open>,
    count: u64,
}

impl Visits {
    /// Returns the visit if this line fills it.
    pub fn add(&mut self, user: u64, line: &[u8], now: Instant) -> Option<Visit> {
        self.count += 1;
        let new = Open { number: self.count, text: Vec::new(), lines: 0, given: 0, waiting: None, last: now };
        let open = self.open.entry(user).or_insert(new);
        open.text.extend_from_slice(line);
        (open.lines, open.last, open.waiting) = (open.lines + 1, now, open.waiting.or(Some(now)));
        let is_full = open.lines >= MAX_LINES || open.text.len() >= MAX_BYTES;
        is_full.then(|| self.open.remove(&user)?.give(user))?
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<Visit> {
        let (crowded_out, mut due) = (self.crowded_out(), Vec::new());
        self.open.retain(|&user, open| {
            let has_ended = now - open.last >= END || Some(open.last) <= crowded_out;
            let has_doubled = open.lines >= 2 * open.given && now - open.last >= LULL;
            if has_ended || has_doubled || open.waiting.is_some_and(|since| now - since >= LONGEST_WAIT) {
                due.extend(open.give(user));
            }
            !has_ended
        });
        due
    }

    pub fn take_all(&mut self) -> Vec<Visit> {
        self.open.drain().filter_map(|(user, mut open)| open.give(user)).collect()
    }

    /// The time up to which visits must end, if there are too many.
    fn crowded_out(&self) -> Option<Instant> {
        if self.open.values().map(|open| open.text.len()).sum::<usize>() <= MAX_OPEN_BYTES {
            return None;
        }
        let mut times: Vec<_> = self.open.values().map(|open| open.last).collect();
        Some(*times.select_nth_unstable(self.open.len() / 2).1)
    }
}

impl Open {
    fn give(&mut self, user: u64) -> Option<Visit> {
        self.waiting.take()?;
        self.given = self.lines;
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
    fn a_visit_is_given_out_whole_at_a_lull_and_again_when_it_has_grown() {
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
