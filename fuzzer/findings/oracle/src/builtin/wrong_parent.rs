//! `wrong-parent`: a child is reached through a parent that is not its own.

use spanfuzz_ir::Sequence;
use spanfuzz_observation::Severity;

use crate::rest::access::{self, METHODS, UnauthorizedAccess};
use crate::rest::{self, CreatedObject, RestCall, SeedStep, Violation, creator, own_object};
use crate::{Activation, Oracle, Run, Symptom};

pub struct WrongParent;

impl Oracle for WrongParent {
    fn name(&self) -> &'static str {
        "wrong-parent"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        rest::violations(run, self.name(), find)
    }

    fn activation(&self) -> Activation {
        Activation::OnRequest
    }

    fn probes(&self, step: &SeedStep) -> Vec<Sequence> {
        probes(step).unwrap_or_default()
    }
}

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let call = Some(&calls[at]).filter(|it| it.did(&METHODS) && it.route.parameters().count() > 1)?;
    let CreatedObject { segment: child, creator: made } = own_object(calls, at)?;
    let parent = parent_of(call, child, &calls[made])?;
    let home = &calls[made].path[..child];
    if home[parent] == call.path[parent] || !calls[made].has_scope_of(call) {
        return None;
    }
    // Two names may stand for one parent, unless the run made both.
    let (own, other) = (creator(calls, made, parent)?, creator(calls, at, parent)?);
    // The other parent may have been given a child of that name, or this very child.
    let may_explain = |earlier: usize| {
        let it = &calls[earlier];
        let is_under_other = it.path.starts_with(&call.path[..=parent]);
        let may_move = earlier > made && (!it.is_intact || it.mentions(&call.path[parent]));
        earlier != other && it.may_have_written() && (is_under_other || may_move)
    };
    if own == other || (0..at).any(may_explain) {
        return None;
    }
    let object = [home, &call.path[child..=child]].concat();
    let harm = UnauthorizedAccess { at, creator: made, object: &object }.harm(calls)?;
    let place = call.route.resource(child);
    let message = format!(
        "an object of {place} is reached through the wrong parent\n{} made it under {}, but under {}, {call} {}",
        calls[made], home[parent], call.path[parent], harm.proof
    );
    Some(Violation { culprit: at, witness: harm.witness, severity: Severity::High, place, message })
}

/// The segment that names the parent, if the child was made under one.
fn parent_of(call: &RestCall, child: usize, creator: &RestCall) -> Option<usize> {
    let is_made_under = creator.route.parts.starts_with(&call.route.parts[..child]);
    call.route.parameters().rfind(|&parent| parent < child).filter(|_| is_made_under)
}

/// The step, under a second parent that is made as the first was.
fn probes(seed_step: &SeedStep) -> Option<Vec<Sequence>> {
    let (calls, at) = (seed_step.calls, seed_step.at);
    let CreatedObject { segment: child, creator: made } =
        own_object(calls, at).filter(|_| calls[at].did(&METHODS))?;
    let parent = parent_of(&calls[at], child, &calls[made])?;
    let mut builder = seed_step.builder();
    let intruder = builder.under_a_twin(&calls[creator(calls, at, parent)?].exchange.step, parent)?;
    Some(access::probes(builder, intruder))
}
