//! Makes a sequence smaller, for as long as a run of it still shows something.

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Step, Value};
use spanfuzz_mutate::{Site, sites};
use spanfuzz_observation::Observation;

use super::whole;

/// Takes out, last first, each step that `may_go` and without which a run still `holds`. A step that another
/// takes an object from stays: without it the sequence would lean on an object that only this instance has.
pub async fn steps(
    system: &impl Execute,
    mut sequence: Sequence,
    may_go: impl Fn(&Step) -> bool,
    holds: impl Fn(&Observation) -> bool,
) -> Sequence {
    // Mostly the last step is all there is to it, and one run shows that.
    let last = sequence.steps.len().saturating_sub(1);
    let kept = sequence.steps.iter().enumerate().filter(|(at, step)| *at == last || !may_go(step));
    let least = sequence.with_needs(kept.map(|(_, step)| step.id).collect());
    if least.steps.len() + 2 < sequence.steps.len()
        && whole(system, &least).await.is_some_and(|run| holds(&run))
    {
        sequence = least;
    }
    for position in (0..sequence.steps.len()).rev() {
        let mut shorter = sequence.clone();
        let gone = shorter.steps.remove(position);
        let needed =
            shorter.steps.is_empty() || shorter.steps.iter().any(|step| step.objects().contains(&gone.id));
        if !needed && may_go(&gone) && whole(system, &shorter).await.is_some_and(|run| holds(&run)) {
            sequence = shorter;
        }
    }
    sequence
}

/// Gives each node, last step and parents first, the first of its `smaller` forms that `holds`.
pub async fn values(
    system: &impl Execute,
    mut sequence: Sequence,
    smaller: impl Fn(&Value, &Site) -> Vec<Value>,
    holds: impl Fn(&Sequence, &Observation) -> bool,
    mut runs: usize,
) -> Sequence {
    // A change to a node leaves as they were all the sites that come before it in this order.
    let (mut all, mut done, mut refused) = (sites(&sequence), 0, 0);
    while let Some(site) = all.iter().rev().nth(done).cloned().filter(|_| runs > 0) {
        let node = site.value(&sequence).clone();
        let Some(form) = smaller(&node, &site).into_iter().nth(refused) else {
            (done, refused) = (done + 1, 0);
            continue;
        };
        let lost_a_field = matches!(form, Value::Map(_)) && form.children().count() < node.children().count();
        let mut trial = sequence.clone();
        site.put(&mut trial, form);
        runs -= 1;
        if whole(system, &trial).await.is_some_and(|run| holds(&trial, &run)) {
            (all, sequence) = (sites(&trial), trial);
            // A map gives up its fields one by one. Anything else is now as small as it gets.
            if !lost_a_field {
                (done, refused) = (done + 1, 0);
            }
        } else {
            refused += 1;
        }
    }
    sequence
}
