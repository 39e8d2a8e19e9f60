//! Tries the fields and the words that the services have names for and an entry lacks, once in each place.

use futures_util::future::join_all;
use spanfuzz_executor::TraceFlags;
use spanfuzz_ir::{Part, Sequence, Value};
use spanfuzz_mutate::unseen::{self, Absent};
use spanfuzz_mutate::{Excerpt, Mutant, Site, related_steps, sites};
use spanfuzz_observation::{Exchange, RequirementKind};

use super::analysis::QueuedExecutor;
use super::comparisons::{Subject, WITH_COMPARISONS, from_step, probe, solve_site};
use super::forms::{fit_forms, requirements};
use crate::context::TaskContext;

const MAX_WORDS_PER_TEXT: usize = 96;

pub async fn try_unseen(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    position: usize,
) {
    let Excerpt { sequence: short, position } = with_next_step(sequence, position);
    let sites = sites(&short).into_iter().filter(|site| site.step == position);
    join_all(sites.map(async |site| {
        let node = site.value(&short);
        let fields = untried_fields(context, node, &site);
        let words = untried_words(context, node, &site);
        tokio::join!(
            join_all(fields.into_iter().map(|field| try_field(executor, context, &short, &site, field))),
            executor.run_all(words.into_iter().map(|text| Mutant::with(&short, &site, text)))
        );
    }))
    .await;
}

/// Adds each query parameter that the code declares or has looked up in this exchange, and that the step lacks.
///
/// A header can change the method or the user of a request, so those are added only on a disposable system.
pub async fn try_looked_up(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    position: usize,
    exchange: &Exchange,
) {
    let knowledge = || context.knowledge.borrow();
    let declared =
        knowledge().requirements.parameters.get(&exchange.step.operation).cloned().unwrap_or_default();
    let looked_up = requirements(exchange).filter_map(|it| match it.kind {
        RequirementKind::Parameter => Some((Part::Query, &it.expected)),
        RequirementKind::Header if knowledge().may_roam => Some((Part::Headers, &it.expected)),
        RequirementKind::Header
        | RequirementKind::Pattern
        | RequirementKind::Example
        | RequirementKind::Range => None,
    });
    let sites: Vec<Site> = sites(sequence).into_iter().filter(|site| site.step == position).collect();
    let wanted = declared.iter().map(|name| (Part::Query, name)).chain(looked_up);
    let additions = wanted.filter_map(|(part, name)| {
        let is_part =
            |site: &&Site| site.key.as_ref().is_some_and(|key| key == part.name()) && site.part == Some(part);
        let site = sites.iter().filter(is_part).find(|site| matches!(site.value(sequence), Value::Map(_)))?;
        let field = unseen::looked_up(name, &exchange.bound, &knowledge())?;
        let is_listed = site.hint.iter().flat_map(|hint| &hint.absent).any(|(key, _)| *key == field.key);
        let is_due = !is_listed && context.try_attempt(("field", site.field, &field.key), 1);
        is_due.then(|| try_field(executor, context, sequence, site, field))
    });
    join_all(additions).await;
}

/// Keeps the steps that are related to one, and the step after a write: what it stores may be used only under
/// another path.
fn with_next_step(sequence: &Sequence, position: usize) -> Excerpt {
    let own = &sequence.steps[position];
    let mut needed: Vec<_> =
        related_steps(sequence, position).sequence.steps.iter().map(|step| step.id).collect();
    if let Some(next) = sequence.steps.get(position + 1)
        && !own.is_read()
    {
        needed.push(next.id);
    }
    let short = sequence.with_dependencies(needed);
    let position = short.steps.iter().position(|step| step.id == own.id).unwrap_or_default();
    Excerpt { sequence: short, position }
}

fn untried_fields(context: &TaskContext, node: &Value, site: &Site) -> Vec<Absent> {
    let mut fields = unseen::absent(node, site, &context.knowledge.borrow());
    // The pilot tries the fields that a schema lists.
    let is_listed =
        |field: &Absent| site.hint.iter().flat_map(|hint| &hint.absent).any(|(key, _)| *key == field.key);
    fields.retain(|field| !is_listed(field) && context.try_attempt(("field", site.field, &field.key), 1));
    fields
}

/// The text with each word that belongs to an enum replaced by the enum's other values.
fn untried_words(context: &TaskContext, node: &Value, site: &Site) -> Vec<Value> {
    let knowledge = context.knowledge.borrow();
    let words = unseen::words(node, &knowledge).into_iter();
    let untried = words.filter(|word| context.try_attempt(("word", site.field, word.set), 1));
    untried.flat_map(|word| word.siblings().collect::<Vec<_>>()).take(MAX_WORDS_PER_TEXT).collect()
}

/// Tries a field's values until one is accepted. A plain value seldom opens an edge by itself, so its comparisons are
/// solved too.
async fn try_field(
    executor: &QueuedExecutor,
    context: &TaskContext,
    sequence: &Sequence,
    site: &Site,
    field: Absent,
) {
    let map = site.value(sequence);
    let step = sequence.steps[site.step].id;
    let field_path = [&site.path[..], &[map.children().count() as u32]].concat();
    for value in field.values {
        let is_plain = matches!(value, Value::Text(_) | Value::Integer(_));
        let mutant = Mutant::with(sequence, site, unseen::with_field(map, &field.key, value.clone()));
        let extended = mutant.sequence.clone();
        let run = executor
            .run_mutant(mutant, if is_plain { WITH_COMPARISONS } else { TraceFlags::default() })
            .await;
        if run.cut_short {
            return;
        }
        if is_plain
            && let Some(own) =
                sites(&extended).into_iter().find(|own| own.step == site.step && own.path == field_path)
        {
            let (subject, exchange) = (Subject { site: &own, sent: &value }, run.exchange(step));
            let Some(exchange) = exchange else { return };
            fit_forms(executor, context, &extended, site.step, exchange).await;
            let probe = probe(executor, context, &extended, &subject, exchange.path_hash()).await;
            solve_site(executor, context, &extended, &subject, &from_step(&run, step), probe).await;
        }
        // Either truth value may be the default, so both are sent.
        if run.exchange(step).is_some_and(Exchange::succeeded) && value != Value::Bool(true) {
            return;
        }
    }
}
