//! `use-after-delete`: an object can still be read or changed after its deletion was confirmed.

use memchr::memmem;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::name::mentions;
use spanfuzz_observation::Severity;

use crate::rest::evidence::{Leaf, disclosed, writers};
use crate::rest::{self, RestCall, SeedStep, Violation, creator};
use crate::{Activation, Oracle, Run, Symptom};

/// PUT may make the object anew, and DELETE may succeed any number of times.
const USES: [&str; 3] = ["GET", "PATCH", "POST"];

/// How an object that is kept says that it is deleted.
const TOMBSTONE_WORDS: [&str; 10] =
    ["archiv", "cancel", "closed", "delet", "disabled", "expired", "inactive", "remov", "revoked", "trash"];

/// How an operation says that it is meant for deleted objects.
const REVIVAL_WORDS: [&str; 5] = ["recover", "restore", "undelete", "undo", "untrash"];

pub struct UseAfterDelete;

impl Oracle for UseAfterDelete {
    fn name(&self) -> &'static str {
        "use-after-delete"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        rest::violations(run, self.name(), find)
    }

    fn activation(&self) -> Activation {
        Activation::OnRequest
    }

    fn probes(&self, step: &SeedStep) -> Vec<Sequence> {
        probes(step)
    }
}

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let delete = &calls[at];
    // A 202 promises the deletion only for later.
    let segment = delete.route.object().filter(|_| delete.did(&["DELETE"]) && delete.status() != 202)?;
    let made = creator(calls, at, segment).filter(|&made| calls[made].has_scope_of(delete))?;
    let is_rehearsal = memmem::find(&delete.exchange.request.target.to_ascii_lowercase(), b"dry").is_some();
    // It may have found nothing to delete under another parent than the object's.
    let is_astray = delete.route.parameters().any(|parent| {
        parent < segment
            && calls[made].route.is_parameter(parent)
            && calls[made].path[parent] != delete.path[parent]
    });
    if is_rehearsal || is_astray {
        return None;
    }
    for (witness, later) in calls.iter().enumerate().skip(at + 1) {
        if later.did(&USES) && later.path.starts_with(&delete.path) && later.has_scope_of(delete) {
            let is_revival = later.route.parts.iter().any(|part| mentions(part.as_bytes(), &REVIVAL_WORDS));
            if is_revival || later.answered().iter().any(is_tombstone) {
                return None;
            }
            let proof = match later.route.method {
                "GET" => disclosed(later, segment, &writers(calls, made, &delete.path, at))
                    .map(|leaf| format!("still answers with it: {}", leaf.shown())),
                _ => Some("still acts on it".into()),
            };
            if let Some(proof) = proof {
                let place = delete.route.resource(segment);
                let message = format!(
                    "an object of {place} outlives its deletion\n{delete} deleted it, but {later} {proof}"
                );
                return Some(Violation {
                    culprit: witness,
                    witness,
                    severity: Severity::Medium,
                    place,
                    message,
                });
            }
        }
        // That may have made it again.
        if later.may_have_written() && !later.did(&["DELETE"]) {
            return None;
        }
    }
    None
}

fn is_tombstone(leaf: &Leaf) -> bool {
    let is_state = ["state", "status", "phase"].iter().any(|name| leaf.key.ends_with(name));
    match leaf.is_blank() {
        true => ["active", "isactive", "enabled"].contains(&leaf.key.as_str()),
        false if is_state => mentions(leaf.value.to_string().as_bytes(), &TOMBSTONE_WORDS),
        false => mentions(leaf.key.as_bytes(), &TOMBSTONE_WORDS),
    }
}

/// A delete, followed by each operation on its object or beneath it.
fn probes(seed_step: &SeedStep) -> Vec<Sequence> {
    let delete = seed_step.call();
    if !delete.did(&["DELETE"]) || delete.route.object().is_none() {
        return Vec::new();
    }
    let uses = seed_step
        .examples(|route| USES.contains(&route.method) && route.parts.starts_with(&delete.route.parts));
    let probe = |example| {
        let mut builder = seed_step.builder();
        let used = builder.adopt(example)?;
        Some(builder.then([seed_step.step().clone(), used]))
    };
    uses.filter_map(probe).collect()
}
