//! Makes a sequence smaller, for as long as a run of it still shows something.

use spanfuzz_executor::Execute;
use spanfuzz_ir::{Sequence, Step, Value};
use spanfuzz_mutate::{Site, sites};
use spanfuzz_observation::Observation;

use super::stable::run_complete;

/// Removes each step that it `may_remove` and without which a run still `holds`, last first. A step from which another
/// takes an object stays, or the sequence would depend on an object that only this instance has.
pub async fn steps(
    executor: &impl Execute,
    mut sequence: Sequence,
    may_remove: impl Fn(&Step) -> bool,
    holds: impl Fn(&Observation) -> bool,
) -> Sequence {
    // Usually only the last step matters, and one run shows that.
    let last = sequence.steps.len().saturating_sub(1);
    let kept = sequence.steps.iter().enumerate().filter(|(at, step)| *at == last || !may_remove(step));
    let least = sequence.with_dependencies(kept.map(|(_, step)| step.id).collect());
    if least.steps.len() + 2 < sequence.steps.len()
        && run_complete(executor, &least).await.is_some_and(|run| holds(&run))
    {
        sequence = least;
    }
    for position in (0..sequence.steps.len()).rev() {
        let mut shorter = sequence.clone();
        let gone = shorter.steps.remove(position);
        let needed =
            shorter.steps.is_empty() || shorter.steps.iter().any(|step| step.objects().contains(&gone.id));
        if !needed
            && may_remove(&gone)
            && run_complete(executor, &shorter).await.is_some_and(|run| holds(&run))
        {
            sequence = shorter;
        }
    }
    sequence
}

/// Gives each node, last step and parents first, the first of its `smaller` forms that `holds`.
pub async fn values(
    executor: &impl Execute,
    mut sequence: Sequence,
    smaller: impl Fn(&Value, &Site) -> Vec<Value>,
    holds: impl Fn(&Sequence, &Observation) -> bool,
    mut runs: usize,
) -> Sequence {
    // Changing a node does not move the sites that come before it in this order.
    let mut all_sites = sites(&sequence);
    let mut sites_done = 0;
    let mut forms_failed = 0;
    while runs > 0
        && let Some(site) = all_sites.iter().rev().nth(sites_done).cloned()
    {
        let node = site.value(&sequence).clone();
        let mut is_site_done = true;
        if let Some(form) = smaller(&node, &site).into_iter().nth(forms_failed) {
            let loses_a_field =
                matches!(form, Value::Map(_)) && form.children().count() < node.children().count();
            let mut trial = sequence.clone();
            site.put(&mut trial, form);
            runs -= 1;
            if run_complete(executor, &trial).await.is_some_and(|run| holds(&trial, &run)) {
                all_sites = sites(&trial);
                sequence = trial;
                // A map loses its fields one by one. Anything else is now as small as it gets.
                is_site_done = !loses_a_field;
            } else {
                forms_failed += 1;
                is_site_done = false;
            }
        }
        if is_site_done {
            sites_done += 1;
            forms_failed = 0;
        }
    }
    sequence
}
