//! A request that has no right to its object, and whether it got at it.

use spanfuzz_ir::{Sequence, Step, Text};

use super::evidence::{disclosed, landed, writers};
use super::scene::{Draft, changed, fields};
use super::visit::Visit;

pub const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

pub struct Trespass<'a> {
    /// The positions of the request, and of the one that made the object.
    pub at: usize,
    pub maker: usize,
    /// The path at which its owner finds the object.
    pub object: &'a [Text],
}

pub struct Harm {
    /// The position of the request that shows it.
    pub witness: usize,
    pub is_write: bool,
    /// What the request did, to follow its name in a sentence.
    pub proof: String,
}

impl Trespass<'_> {
    pub fn harm(&self, visits: &[Visit]) -> Option<Harm> {
        if visits[self.at].route.method == "GET" { self.leak(visits) } else { self.change(visits) }
    }

    fn leak(&self, visits: &[Visit]) -> Option<Harm> {
        let writers = writers(visits, self.maker, self.object, self.at);
        let leaf = disclosed(&visits[self.at], self.object.len() - 1, &writers)?;
        Some(Harm { witness: self.at, is_write: false, proof: format!("read it: {}", leaf.shown()) })
    }

    /// Only its owner's reads can tell that a write was done to this object.
    fn change(&self, visits: &[Visit]) -> Option<Harm> {
        let (write, owner) = (&visits[self.at], &visits[self.maker]);
        let start = visits[..self.at].iter().rposition(Visit::may_have_written).map_or(0, |at| at + 1);
        let later = visits.iter().enumerate().skip(self.at + 1).take_while(|(_, it)| !it.may_have_written());
        let mut reads = later.filter(|(_, read)| {
            read.is_intact
                && read.route.method == "GET"
                && read.path.starts_with(self.object)
                && read.has_scope_of(owner)
        });
        reads.find_map(|(witness, after)| {
            let mut earlier = visits[start..self.at].iter().rev().filter(|read| read.repeats(after));
            let before = earlier.next().filter(|before| before.did(&["GET"]))?;
            let is_steady = earlier.next().is_some_and(|first| first.body() == before.body());
            let proof = match after.status() {
                404 | 410 => format!("deleted it, as {after} shows"),
                200..300 => match landed(write, before, after) {
                    Some(leaf) => format!("changed it, as {after} shows: {}", leaf.shown()),
                    None if is_steady && before.body() != after.body() => {
                        format!("changed it, as {after} shows")
                    }
                    None => return None,
                },
                _ => return None,
            };
            Some(Harm { witness, is_write: true, proof })
        })
    }
}

/// A read by itself. A write comes as it is and with other values, each time between reads by the object's owner.
pub fn probes(mut draft: Draft, intruder: Step) -> Vec<Sequence> {
    if intruder.is_read() {
        return vec![draft.then([intruder])];
    }
    let Some(read) = draft.read_back() else { return Vec::new() };
    let mut writes = vec![changed(&intruder, &fields(&intruder)), intruder];
    writes.dedup();
    writes
        .into_iter()
        .map(|write| draft.clone().then([read.clone(), read.clone(), write, read.clone()]))
        .collect()
}
