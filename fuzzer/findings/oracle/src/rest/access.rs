//! Decides whether a call that should have no access to an object did read or change it.

use spanfuzz_ir::{Sequence, StatusClass, Step, Text};

use super::call::RestCall;
use super::evidence::{applied_value, leaked_value, writers};
use super::probe::{ProbeBuilder, fields, with_changed_fields};

pub const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

pub struct UnauthorizedAccess<'a> {
    /// The position of the unauthorised call.
    pub at: usize,
    /// The position of the call that created the object.
    pub creator: usize,
    /// The path at which the owner addresses the object.
    pub object: &'a [Text],
}

pub struct AccessEvidence {
    /// The position of the call that shows the access.
    pub witness: usize,
    pub is_write: bool,
    /// What the call did, worded to follow the call's name in a sentence.
    pub proof: String,
}

impl UnauthorizedAccess<'_> {
    pub fn evidence(&self, calls: &[RestCall]) -> Option<AccessEvidence> {
        if calls[self.at].route.method == "GET" { self.leak(calls) } else { self.change(calls) }
    }

    fn leak(&self, calls: &[RestCall]) -> Option<AccessEvidence> {
        let writers = writers(calls, self.creator, self.object, self.at);
        let leaf = leaked_value(&calls[self.at], self.object.len() - 1, &writers)?;
        let proof = format!("read it: {}", leaf.describe());
        Some(AccessEvidence { witness: self.at, is_write: false, proof })
    }

    /// Only the owner's reads before and after a write can show that it affected this object.
    fn change(&self, calls: &[RestCall]) -> Option<AccessEvidence> {
        let (write, owner) = (&calls[self.at], &calls[self.creator]);
        let start = calls[..self.at].iter().rposition(RestCall::may_have_written).map_or(0, |at| at + 1);
        let later = calls.iter().enumerate().skip(self.at + 1).take_while(|(_, it)| !it.may_have_written());
        let mut reads = later.filter(|(_, read)| {
            read.is_intact
                && read.route.method == "GET"
                && read.path.starts_with(self.object)
                && read.has_same_scope(owner)
        });
        reads.find_map(|(witness, after)| {
            let mut earlier = calls[start..self.at].iter().rev().filter(|read| read.repeats(after));
            let before = earlier.next().filter(|before| before.succeeded_with(&["GET"]))?;
            let is_stable = earlier.next().is_some_and(|first| first.body() == before.body());
            let proof = match after.status() {
                404 | 410 => format!("deleted it, as {after} shows"),
                status if !StatusClass::Success.contains(status) => return None,
                _ => match applied_value(write, before, after) {
                    Some(leaf) => format!("changed it, as {after} shows: {}", leaf.describe()),
                    None if is_stable && before.body() != after.body() => {
                        format!("changed it, as {after} shows")
                    }
                    None => return None,
                },
            };
            Some(AccessEvidence { witness, is_write: true, proof })
        })
    }
}

/// Returns probes that end in the unauthorised step. A read is sent on its own. A write is sent both unchanged and
/// with other values, each time between reads by the object's owner.
pub fn probes(mut builder: ProbeBuilder, unauthorized: Step) -> Option<Vec<Sequence>> {
    if unauthorized.is_read() {
        return Some(vec![builder.finish([unauthorized])]);
    }
    let read = builder.read_back()?;
    let mut writes = vec![with_changed_fields(&unauthorized, &fields(&unauthorized)), unauthorized];
    writes.dedup();
    let probe = |write| builder.clone().finish([read.clone(), read.clone(), write, read.clone()]);
    Some(writes.into_iter().map(probe).collect())
}
