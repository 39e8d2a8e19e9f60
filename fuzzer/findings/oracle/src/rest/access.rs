//! A request that has no right to its object, and whether it got at it.

use spanfuzz_ir::{Sequence, Step, Text};

use super::call::RestCall;
use super::evidence::{disclosed, landed, writers};
use super::probe::{ProbeBuilder, changed, fields};

pub const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

pub struct UnauthorizedAccess<'a> {
    /// The positions of the request, and of the one that made the object.
    pub at: usize,
    pub creator: usize,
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

impl UnauthorizedAccess<'_> {
    pub fn harm(&self, calls: &[RestCall]) -> Option<Harm> {
        if calls[self.at].route.method == "GET" { self.leak(calls) } else { self.change(calls) }
    }

    fn leak(&self, calls: &[RestCall]) -> Option<Harm> {
        let writers = writers(calls, self.creator, self.object, self.at);
        let leaf = disclosed(&calls[self.at], self.object.len() - 1, &writers)?;
        Some(Harm { witness: self.at, is_write: false, proof: format!("read it: {}", leaf.shown()) })
    }

    /// Only its owner's reads can tell that a write was done to this object.
    fn change(&self, calls: &[RestCall]) -> Option<Harm> {
        let (write, owner) = (&calls[self.at], &calls[self.creator]);
        let start = calls[..self.at].iter().rposition(RestCall::may_have_written).map_or(0, |at| at + 1);
        let later = calls.iter().enumerate().skip(self.at + 1).take_while(|(_, it)| !it.may_have_written());
        let mut reads = later.filter(|(_, read)| {
            read.is_intact
                && read.route.method == "GET"
                && read.path.starts_with(self.object)
                && read.has_scope_of(owner)
        });
        reads.find_map(|(witness, after)| {
            let mut earlier = calls[start..self.at].iter().rev().filter(|read| read.repeats(after));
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
pub fn probes(mut builder: ProbeBuilder, intruder: Step) -> Vec<Sequence> {
    if intruder.is_read() {
        return vec![builder.then([intruder])];
    }
    let Some(read) = builder.read_back() else { return Vec::new() };
    let mut writes = vec![changed(&intruder, &fields(&intruder)), intruder];
    writes.dedup();
    writes
        .into_iter()
        .map(|write| builder.clone().then([read.clone(), read.clone(), write, read.clone()]))
        .collect()
}
