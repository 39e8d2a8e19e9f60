//! The deterministic pass over a new entry. It also learns which fields change coverage.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::{Field, Mutant, Site, pilot, sites};
use spanfuzz_observation::Observation;

use super::lab::excerpt;
use super::{Lab, Subject, Trials, whole};

/// A field is piloted after this many different series of writes.
const CONTEXTS: u8 = 3;

/// Of one step.
const MAX_FIELDS: usize = 256;

pub async fn pilot(
    trials: &impl Trials,
    lab: &Lab,
    Subject { sequence, is_seed, .. }: &Subject,
) -> Option<()> {
    let run = whole(trials, sequence).await?;
    let steps =
        join_all((0..sequence.steps.len()).map(|position| pilot_step(trials, lab, sequence, position, &run)));
    let orders = if *is_seed { pilot::orders(sequence) } else { Vec::new() };
    tokio::join!(steps, trials.try_all(orders));
    Some(())
}

async fn pilot_step(
    trials: &impl Trials,
    lab: &Lab,
    sequence: &Sequence,
    position: usize,
    run: &Observation,
) -> Option<()> {
    let exchange = run.exchange(sequence.steps[position].id)?;
    let writes: Vec<_> = sequence.steps[..position]
        .iter()
        .filter(|step| !step.is_read())
        .map(|step| &step.operation)
        .collect();
    // A step that is refused mostly is so whatever else it holds.
    let is_due = |field: &Field| match exchange.succeeded() {
        true => lab.is_new(("pilot", field, &writes), 1) && lab.is_new(("pilot", field), CONTEXTS),
        false => exchange.step.recorded_status == 0 && lab.is_new(("pilot", field, "refused"), 1),
    };
    let fields = sites(sequence).into_iter().filter(|site| site.step == position).map(|site| site.field);
    let mut due: AHashSet<Field> =
        fields.collect::<AHashSet<_>>().into_iter().filter(is_due).take(MAX_FIELDS).collect();
    if due.is_empty() {
        return Some(());
    }

    let (seed, position) = excerpt(trials, sequence, position, run).await?;
    let usual = [whole(trials, &seed).await?.path(), whole(trials, &seed).await?.path()];
    // The first item of a list stands for all.
    let sites: Vec<Site> =
        sites(&seed).into_iter().filter(|site| site.step == position && due.remove(&site.field)).collect();
    join_all(sites.iter().map(|site| pilot_field(trials, lab, &seed, site, usual))).await;
    Some(())
}

async fn pilot_field(trials: &impl Trials, lab: &Lab, seed: &Sequence, site: &Site, usual: [u64; 2]) {
    let values = pilot::values(site.value(seed), site, &lab.knowledge.borrow());
    let tries = values.into_iter().map(async |value| {
        let run = trials.try_out(Mutant::with(seed, site, value), TraceFlags::default()).await;
        (!run.cut_short).then(|| run.path())
    });
    let paths: AHashSet<u64> = join_all(tries).await.into_iter().flatten().collect();
    if !paths.is_empty() {
        lab.knowledge
            .borrow_mut()
            .heat
            .learn(site.field, paths.iter().filter(|path| !usual.contains(path)).count());
    }
}
