//! `use-after-delete`: an object can still be read or changed after its deletion was confirmed.

use memchr::memmem;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::name::mentions;
use spanfuzz_observation::Severity;

use crate::Activation;
use crate::rest::evidence::{leaked_value, writers};
use crate::rest::{Checker, Leaf, RestCall, SeedStep, Violation, creator};

/// PUT is left out because it may create the object again, and DELETE because it may succeed any number of times.
const USE_METHODS: [&str; 3] = ["GET", "PATCH", "POST"];

/// Words by which a soft-deleted object shows that it is deleted.
const TOMBSTONE_WORDS: [&str; 10] =
    ["archiv", "cancel", "closed", "delet", "disabled", "expired", "inactive", "remov", "revoked", "trash"];

/// Words in the routes of operations that are meant for deleted objects.
const RESTORE_WORDS: [&str; 5] = ["recover", "restore", "undelete", "undo", "untrash"];

pub const CHECKER: Checker =
    Checker { name: "use-after-delete", activation: Activation::OnRequest, find, probes };

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let delete = &calls[at];
    // A 202 only promises to delete the object later.
    if !delete.succeeded_with(&["DELETE"]) || delete.status() == 202 {
        return None;
    }
    let segment = delete.route.object()?;
    let created_at =
        creator(calls, at, segment).filter(|&created_at| calls[created_at].has_same_scope(delete))?;
    let is_dry_run = memmem::find(&delete.exchange.request.target.to_ascii_lowercase(), b"dry").is_some();
    // Under another parent than the object's own, the delete may have found nothing.
    let has_other_parent = delete.route.parameters().any(|parent| {
        parent < segment
            && calls[created_at].route.is_parameter(parent)
            && calls[created_at].path[parent] != delete.path[parent]
    });
    if is_dry_run || has_other_parent {
        return None;
    }
    for (witness, later) in calls.iter().enumerate().skip(at + 1) {
        if later.succeeded_with(&USE_METHODS)
            && later.path.starts_with(&delete.path)
            && later.has_same_scope(delete)
        {
            let is_restore = later.route.parts.iter().any(|part| mentions(part.as_bytes(), &RESTORE_WORDS));
            if is_restore || later.received().iter().any(is_tombstone) {
                return None;
            }
            let proof = match later.route.method {
                "GET" => leaked_value(later, segment, &writers(calls, created_at, &delete.path, at))
                    .map(|leaf| format!("still returns it: {}", leaf.describe())),
                _ => Some("still acts on it".into()),
            };
            if let Some(proof) = proof {
                let place = delete.route.resource(segment);
                let message = format!(
                    "an object of {place} outlives its deletion\n{delete} deleted it, but {later} {proof}"
                );
                let severity = Severity::Medium;
                return Some(Violation { culprit: witness, witness, severity, place, message });
            }
        }
        // This call may have created the object again.
        if later.may_have_written() && !later.succeeded_with(&["DELETE"]) {
            return None;
        }
    }
    None
}

fn is_tombstone(leaf: &Leaf) -> bool {
    let is_state = ["state", "status", "phase"].iter().any(|name| leaf.key.ends_with(name));
    if leaf.is_blank() {
        ["active", "isactive", "enabled"].contains(&leaf.key.as_str())
    } else if is_state {
        mentions(leaf.value.to_string().as_bytes(), &TOMBSTONE_WORDS)
    } else {
        mentions(leaf.key.as_bytes(), &TOMBSTONE_WORDS)
    }
}

/// Each probe is the delete followed by one operation on the object or below it.
fn probes(seed_step: &SeedStep) -> Option<Vec<Sequence>> {
    let delete = seed_step.call();
    if !delete.succeeded_with(&["DELETE"]) || delete.route.object().is_none() {
        return None;
    }
    let uses = seed_step.examples(|route| {
        USE_METHODS.contains(&route.method) && route.parts.starts_with(&delete.route.parts)
    });
    let probe = |example| {
        let mut builder = seed_step.builder();
        let used = builder.retarget_example(example)?;
        Some(builder.finish([seed_step.step().clone(), used]))
    };
    Some(uses.filter_map(probe).collect())
}
