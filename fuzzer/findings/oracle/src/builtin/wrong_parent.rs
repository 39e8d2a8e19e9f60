//! `wrong-parent`: a child is reached through a parent that is not its own.

use spanfuzz_ir::Sequence;
use spanfuzz_observation::Severity;

use crate::Activation;
use crate::rest::access::{self, METHODS, UnauthorizedAccess};
use crate::rest::{Checker, CreatedObject, RestCall, SeedStep, Violation, creator, own_object};

pub const CHECKER: Checker =
    Checker { name: "wrong-parent", activation: Activation::OnRequest, find, probes };

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let call = &calls[at];
    if !call.succeeded_with(&METHODS) || call.route.parameters().count() < 2 {
        return None;
    }
    let CreatedObject { segment: child, creator: created_at } = own_object(calls, at)?;
    let parent = parent_of(call, child, &calls[created_at])?;
    let own_path = &calls[created_at].path[..child];
    if own_path[parent] == call.path[parent] || !calls[created_at].has_same_scope(call) {
        return None;
    }
    // Two names may refer to the same parent, unless the run created both.
    let (own, other) = (creator(calls, created_at, parent)?, creator(calls, at, parent)?);
    // The other parent may have been given a child with that name, or this very child.
    let may_explain = |earlier: usize| {
        let it = &calls[earlier];
        let is_under_other = it.path.starts_with(&call.path[..=parent]);
        let may_move = earlier > created_at && (!it.is_intact || it.mentions(&call.path[parent]));
        earlier != other && it.may_have_written() && (is_under_other || may_move)
    };
    if own == other || (0..at).any(may_explain) {
        return None;
    }
    let object = [own_path, &call.path[child..=child]].concat();
    let evidence = UnauthorizedAccess { at, creator: created_at, object: &object }.evidence(calls)?;
    let place = call.route.resource(child);
    let message = format!(
        "an object of {place} is reached through the wrong parent\n{} created it under {}, but under {}, {call} {}",
        calls[created_at], own_path[parent], call.path[parent], evidence.proof
    );
    Some(Violation { culprit: at, witness: evidence.witness, severity: Severity::High, place, message })
}

/// Returns the path segment that names the parent, if the child was created under one.
fn parent_of(call: &RestCall, child: usize, creator: &RestCall) -> Option<usize> {
    if !creator.route.parts.starts_with(&call.route.parts[..child]) {
        return None;
    }
    call.route.parameters().rfind(|&parent| parent < child)
}

/// Each probe sends the step under a second parent, which is created in the same way as the first.
fn probes(seed_step: &SeedStep) -> Option<Vec<Sequence>> {
    let SeedStep { calls, at, .. } = *seed_step;
    if !calls[at].succeeded_with(&METHODS) {
        return None;
    }
    let CreatedObject { segment: child, creator: created_at } = own_object(calls, at)?;
    let parent = parent_of(&calls[at], child, &calls[created_at])?;
    let mut builder = seed_step.builder();
    let unauthorized =
        builder.under_duplicate_parent(&calls[creator(calls, at, parent)?].exchange.step, parent)?;
    access::probes(builder, unauthorized)
}
