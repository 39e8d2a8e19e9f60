//! CloudFuzz's triage of an entry: minimise it, then smash it.

use ahash::AHashSet;
use spanfuzz_ir::{Sequence, Value};
use spanfuzz_mutate::{Site, around, pilot, sites};
use spanfuzz_observation::{Feature, Observation};

use super::stable::{Stable, stabilise};
use super::{Lab, Subject, Trials, minimise, whole};

const MAX_RUNS: usize = 40;

pub struct Minimised {
    pub stable: Stable,
    /// What a run cost before and after, in seconds.
    pub costs: (f64, f64),
}

/// Returns the entry's smaller form, if it has one. Steps are taken from other seeds only if `splices`.
pub async fn smash(trials: &impl Trials, lab: &Lab, subject: &Subject, splices: bool) -> Option<Minimised> {
    let minimised = shed_bulk(trials, subject).await;
    if splices {
        let sequence = minimised.as_ref().map_or(&subject.sequence, |it| &it.stable.sequence);
        follow_up(trials, lab, sequence, subject.is_seed).await;
    }
    minimised
}

/// Cuts long texts and lists, as far as no edge is lost. Fields stay: they are what mutation works on.
async fn shed_bulk(trials: &impl Trials, Subject { sequence, own, .. }: &Subject) -> Option<Minimised> {
    let smaller = |node: &Value, _: &Site| pilot::smaller(node, true);
    sites(sequence).iter().find(|site| !smaller(site.value(sequence), site).is_empty())?;
    let first = whole(trials, sequence).await?;
    let (before, all) = (first.cost, first.features().collect::<Vec<_>>());
    let long = stabilise(trials, sequence.clone(), first, &all).await?;
    let holds = |_: &Sequence, run: &Observation| {
        let seen: AHashSet<Feature> = run.features().collect();
        let edges: AHashSet<_> = seen.iter().map(|feature| feature.edge).collect();
        own.iter().all(|feature| seen.contains(feature))
            && long.features.iter().all(|feature| edges.contains(&feature.edge))
    };
    let short = Some(minimise::values(trials, sequence.clone(), smaller, holds, MAX_RUNS).await)
        .filter(|short| short != sequence)?;
    let first = whole(trials, &short).await?;
    let (after, all) = (first.cost, first.features().collect::<Vec<_>>());
    let stable = stabilise(trials, short, first, &all).await?;
    own.iter().all(|feature| stable.has(feature)).then_some(Minimised { stable, costs: (before, after) })
}

/// Tries each related operation on the state that a write has left: a seed's every write, or a mutant's last step.
async fn follow_up(trials: &impl Trials, lab: &Lab, sequence: &Sequence, is_seed: bool) -> Option<()> {
    let first = if is_seed { 0 } else { sequence.steps.len().saturating_sub(1) };
    let writes: Vec<usize> =
        (first..sequence.steps.len()).filter(|&at| !sequence.steps[at].is_read()).collect();
    let run = whole(trials, Some(sequence).filter(|_| !writes.is_empty())?).await?;
    let mut mutants = Vec::new();
    for position in writes {
        let Some(exchange) =
            run.exchange(sequence.steps[position].id).filter(|exchange| exchange.succeeded())
        else {
            continue;
        };
        let (start, at) = around(sequence, position);
        let history: Vec<_> = start.steps[..=at].iter().map(|step| &step.operation).collect();
        // An entry that is new only in how often it runs a loop leaves no new state.
        let path = Observation { exchanges: vec![exchange.clone()], ..Observation::default() }.path();
        if lab.is_new(("smash", history, path), 1) {
            mutants.extend(pilot::follow_ups(&start, at, &lab.knowledge.borrow(), &mut lab.rng.borrow_mut()));
        }
    }
    trials.try_all(mutants).await;
    Some(())
}
