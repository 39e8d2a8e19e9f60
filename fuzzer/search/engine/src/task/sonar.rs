//! Sonar: finds the steps of an entry whose comparisons are new, and solves those for each of their values.

use ahash::AHashSet;
use futures_util::future::join_all;
use spanfuzz_executor::Execute;
use spanfuzz_ir::{Mark, Sequence, StepId, Value};
use spanfuzz_mutate::derived::Derived;
use spanfuzz_mutate::{Excerpt, Site, sites};
use spanfuzz_observation::{Comparison, Exchange, Observation};

use super::analysis::{Analysis, QueuedExecutor};
use super::comparisons::{self, Probe, Subject, WITH_COMPARISONS, probe, solve_site};
use super::forms::{fit_forms, requirements};
use super::interface::{Created, TaskSetup};
use super::unseen::{try_looked_up, try_unseen};
use crate::context::TaskContext;
use crate::entry::CorpusEntry;

const MAX_SITES_PER_STEP: usize = 128;

pub fn create(setup: &TaskSetup) -> Created {
    if !setup.has_agents {
        return Ok(None);
    }
    Analysis::create(setup, sonar)
}

async fn sonar(executor: &QueuedExecutor, context: &TaskContext, entry: &CorpusEntry) -> Option<()> {
    let sequence = &entry.sequence;
    let run = executor.execute_with_flags(sequence, WITH_COMPARISONS).await;
    if run.cut_short {
        return None;
    }
    let mut new_steps: AHashSet<StepId> = AHashSet::new();
    for exchange in &run.exchanges {
        let operation = &exchange.step.operation;
        let mut is_new = false;
        // A check that passes for the first time may be that of a derived field.
        for comparison in comparisons::of_exchange(exchange).filter(|it| !it.is_in_library()) {
            let has_passed = comparison.left == comparison.right && comparison.left.len() > 1;
            is_new |= context.try_attempt(("sonar", operation, comparison.site, has_passed), 1);
        }
        for requirement in requirements(exchange) {
            is_new |= context.try_attempt(("sonar", operation, &requirement.expected), 1);
        }
        if is_new {
            new_steps.insert(exchange.step.id);
        }
    }
    let last_new = sequence.steps.iter().rposition(|step| new_steps.contains(&step.id));

    let mut positions = AHashSet::new();
    for site in sites(sequence) {
        let step = &sequence.steps[site.step];
        // What one step stores, a later one may compare.
        let may_matter = new_steps.contains(&step.id) || (!step.is_read() && Some(site.step) < last_new);
        if context.try_attempt(("sonar", site.field), 1) || may_matter {
            positions.insert(site.step);
        }
    }
    let solving =
        positions.into_iter().map(|position| solve_step(executor, context, sequence, position, &run));
    // A rejected step is mostly rejected whatever is added to it.
    let was_accepted = |at: &usize| run.exchange(sequence.steps[*at].id).is_some_and(Exchange::succeeded);
    let adding =
        (0..sequence.steps.len()).filter(was_accepted).map(|at| try_unseen(executor, context, sequence, at));
    tokio::join!(join_all(solving), join_all(adding));
    Some(())
}

async fn solve_step(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    position: usize,
    run: &Observation,
) -> Option<()> {
    let Excerpt { sequence: short, position } = executor.shorten(sequence, position, run).await?;
    let id = short.steps[position].id;
    let run = executor.execute_with_flags(&short, WITH_COMPARISONS).await;
    let exchange = run.exchange(id)?;
    let seen = comparisons::from_step(&run, id);
    let sites: Vec<Site> =
        sites(&short).into_iter().filter(|site| site.step == position).take(MAX_SITES_PER_STEP).collect();
    let subjects: Vec<Subject> = sites
        .iter()
        .filter_map(|site| Some(Subject { site, sent: sent_value(&short, site, exchange)? }))
        .collect();

    let solving = async {
        let probe_all =
            || join_all(subjects.iter().map(|it| probe(executor, context, &short, it, exchange.path_hash())));
        let mut probes = probe_all().await;
        if learn_derived(context, &subjects, &probes, &seen, exchange.path_hash()) {
            // Those probes ended at a check that is now repaired.
            probes = probe_all().await;
        }
        let pairs = subjects.iter().zip(probes);
        join_all(pairs.map(|(subject, probe)| solve_site(executor, context, &short, subject, &seen, probe)))
            .await;
    };
    tokio::join!(
        fit_forms(executor, context, &short, position, exchange),
        try_looked_up(executor, context, &short, position, exchange),
        solving
    );
    Some(())
}

/// Returns the value that a site had in the request, unless it is not the mutators' to choose.
pub fn sent_value<'a>(sequence: &'a Sequence, site: &Site, exchange: &'a Exchange) -> Option<&'a Value> {
    match site.value(sequence) {
        Value::Marked(marked) if marked.mark == Mark::Fresh => exchange.bound.at(&site.path),
        Value::Marked(_) => None,
        // A value inside a fresh one has no place in what was sent.
        node => exchange.bound.at(&site.path).and(Some(node)),
    }
}

/// Looks for fields that must equal a value computed from others, and returns whether it found a new one.
///
/// A change to either side must leave the usual path. Otherwise the check is only that one is at most the other.
fn learn_derived(
    context: &TaskContext,
    subjects: &[Subject],
    probes: &[Option<Probe>],
    seen: &[Comparison],
    usual_path: u64,
) -> bool {
    if !context.strategy.allows("repair") {
        return false;
    }
    let passed: Vec<Comparison> = seen.iter().filter(|it| it.left == it.right).cloned().collect();
    let probed = subjects.iter().zip(probes).filter_map(|(subject, probe)| Some((subject, probe.as_ref()?)));
    let sensitive: Vec<_> = probed.filter(|(_, probe)| probe.path != usual_path).collect();
    let mut has_learned = false;
    for (Subject { site, sent }, _) in sensitive.iter().rev() {
        let others = sensitive.iter().filter(|(other, _)| other.site.field != site.field);
        for derived in
            others.filter_map(|(_, probe)| Derived::find(site.field, sent, &passed, &probe.comparisons))
        {
            has_learned |= context.knowledge.borrow_mut().requirements.add_derived(&site.operation, derived);
        }
    }
    has_learned
}
