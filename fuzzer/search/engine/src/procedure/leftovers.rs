//! Frees a fault's sequence from what other sequences have left on this instance.
//!
//! A literal that may name such an object is replaced by a value that is new on each run. If the fault still shows,
//! the sequence needs no leftover. If it does not, the missing create is added, where one is known.

use spanfuzz_api::shape::is_unique;
use spanfuzz_api::{Model, request};
use spanfuzz_executor::Execute;
use spanfuzz_ir::{Hop, Mark, Part, Reference, Sequence, StatusClass, Step, Text, Value};
use spanfuzz_mutate::{Grammar, Site, sites, with_related_history};
use spanfuzz_observation::{Exchange, Observation};

use crate::controls::Controls;

/// Each literal costs up to two runs.
const MAX_LITERALS: usize = 6;

/// A value that is the same in every run of a sequence, and may be the key of an object.
pub struct Literal {
    pub value: Text,
    pub role: Role,
    sites: Vec<Site>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It is in a place that takes the key of a created object, and the sequence does not create that.
    Foreign,
    /// The sequence creates an object with this key, so each run meets the object of the run before.
    Reused,
    /// It is in a path. It is only known to be a key if a create has the same value.
    Unknown,
}

pub struct Repaired {
    pub sequence: Sequence,
    /// The foreign literals that have turned out not to be keys.
    pub harmless: Vec<Text>,
}

/// Returns the literals of a run's steps, the most suspicious first.
pub fn literals(run: &Observation, grammar: &Grammar, model: &Model) -> Vec<Literal> {
    let sequence = run.as_sent(&Sequence::default());
    let all = sites(&sequence);
    let mut found: Vec<Literal> = Vec::new();
    for site in &all {
        let Some(role) = role(site, &sequence, run, grammar, model) else { continue };
        let value = site.value(&sequence).to_text();
        if let Some(known) = found.iter_mut().find(|known| known.value == value) {
            // The first step that holds a value is the one that may create it.
            if known.role == Role::Unknown {
                known.role = role;
            }
            known.sites.push(site.clone());
        } else {
            found.push(Literal { value, role, sites: vec![site.clone()] });
        }
    }
    // A number or a short word turns up in other fields by chance. A longer word names the same object there.
    for literal in found.iter_mut().filter(|it| it.value.len() >= 3 && Value::number(&it.value).is_none()) {
        for site in all.iter().filter(|site| plain_text(site, &sequence).as_ref() == Some(&literal.value)) {
            if literal.sites.iter().all(|known| (known.step, &known.path) != (site.step, &site.path)) {
                literal.sites.push(site.clone());
            }
        }
        let first_use = literal.sites[0].step;
        let creates = |site: &Site| site.step < first_use && !sequence.steps[site.step].is_read();
        if literal.sites.iter().any(creates) {
            literal.role = Role::Reused;
        }
    }
    found.sort_by_key(|literal| literal.role);
    found
}

fn role(
    site: &Site,
    sequence: &Sequence,
    run: &Observation,
    grammar: &Grammar,
    model: &Model,
) -> Option<Role> {
    let (step, node) = (&sequence.steps[site.step], site.value(sequence));
    let is_in_path = site.part == Some(Part::Path);
    if let Some(reference) = request::own_reference(node) {
        let is_foreign = !is_resolved(reference, run)
            || (is_listed(reference, run) && is_key_of_created_object(site, sequence, model));
        return (is_foreign && may_be_key(&node.bytes())).then_some(Role::Foreign);
    }
    let value = plain_text(site, sequence)?;
    let takes_fresh_value = grammar.takes_fresh_value(site.field);
    // A seed that was made from a description can have such an ID only from a response of this instance.
    let is_issued = is_in_path && is_unique(&value);
    let is_seed_value =
        grammar.seed_value(site.field) == Some(node) && !(is_issued && request::is_generated(&step.request));
    let is_given = is_seed_value || model.user().values().any(|own| *own == value);
    if takes_fresh_value && !step.is_read() && (!is_in_path || model.is_creator(&step.operation)) {
        Some(Role::Reused)
    } else if !may_be_key(&value) {
        None
    } else if !is_given
        && (takes_fresh_value
            || is_issued
            || (is_in_path && step.operation.method() == "DELETE")
            || grammar.takes_created_key(site.field)
            || is_key_of_created_object(site, sequence, model))
    {
        Some(Role::Foreign)
    } else {
        is_in_path.then_some(Role::Unknown)
    }
}

/// The text of a scalar that is sent as it is.
fn plain_text(site: &Site, sequence: &Sequence) -> Option<Text> {
    let (request, node) = (&sequence.steps[site.step].request, site.value(sequence));
    let is_fresh =
        |length| request.at(&site.path[..length]).is_some_and(|above| above.has_mark(&Mark::Fresh));
    let is_plain = matches!(node, Value::Text(_) | Value::Integer(_)) && !(0..site.path.len()).any(is_fresh);
    is_plain.then(|| node.to_text())
}

/// A value such as `-1`, `%00` or the greatest integer causes a fault by its form, and not as a key.
fn may_be_key(value: &[u8]) -> bool {
    if value.iter().all(u8::is_ascii_digit) {
        let number = str::from_utf8(value).ok().and_then(|digits| digits.parse::<u64>().ok());
        let is_boundary =
            |number: u64| number > 1 << 14 && (number - 1..=number + 1).any(u64::is_power_of_two);
        return number.is_some_and(|number| (1..1 << 63).contains(&number) && !is_boundary(number));
    }
    value.len() <= 64
        && value[0].is_ascii_alphanumeric()
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@:/".contains(byte))
}

/// An unresolved reference sends its recorded value, which is the key of some earlier run's object.
fn is_resolved(reference: &Reference, run: &Observation) -> bool {
    let response = run.exchange(reference.step).and_then(|source| source.response.as_ref().ok());
    response.is_some_and(|response| response.follow(&reference.hops).is_some())
}

/// Whether a reference takes an item from a list that the run has added nothing to.
fn is_listed(reference: &Reference, run: &Observation) -> bool {
    let mut reads = run.exchanges.iter().take_while(|it| it.step.is_read() || !it.succeeded());
    reads.any(|read| read.step.id == reference.step)
        && reference.hops.iter().any(|hop| matches!(hop, Hop::Index(_)))
}

/// Whether a site is the key in a path of a resource whose objects requests create. Nothing can be left over below a
/// parent that the run has created.
fn is_key_of_created_object(site: &Site, sequence: &Sequence, model: &Model) -> bool {
    let step = &sequence.steps[site.step];
    let Some(operation) = model.id_of(&step.operation) else { return false };
    for resource in model.resources_of(operation) {
        let Some(slot) = model.resources()[resource].key.last() else { continue };
        let Some(path) = request::tree_path_of_segment(&step.request, slot.segment) else { break };
        if site.path.starts_with(&path) {
            return model.key_bindings(resource).any(|binding| binding.creating_status.is_some());
        }
        let suppliers =
            step.request.at(&path).map(|key| request::suppliers(key, &sequence.steps[..site.step]));
        if suppliers.into_iter().flatten().any(|position| !sequence.steps[position].is_read()) {
            break;
        }
    }
    false
}

/// Finds the known creates that hold the literals, for [`repair`].
pub fn creates(literals: &[Literal], controls: &Controls) -> Vec<Option<Sequence>> {
    let create = |literal: &Literal| {
        if literal.role == Role::Reused {
            return None;
        }
        let holds_it = |create: &&Sequence| {
            let is_write =
                create.steps.last().is_some_and(|it| matches!(it.operation.method(), "POST" | "PUT"));
            is_write && holders(create, &literal.value).iter().any(|site| site.step + 1 == create.steps.len())
        };
        let candidates = controls.all().map(|control| &control.sequence).filter(holds_it);
        candidates.min_by_key(|create| (create.steps.len(), create.steps[0].operation.name())).cloned()
    };
    literals.iter().take(MAX_LITERALS).map(create).collect()
}

fn holders(sequence: &Sequence, value: &Text) -> Vec<Site> {
    let mut all = sites(sequence);
    all.retain(|site| plain_text(site, sequence).as_ref() == Some(value));
    all
}

/// Returns the sequence with as few of its `literals` as still `shows` the fault. It still ends in the failing step.
pub async fn repair(
    executor: &impl Execute,
    mut sequence: Sequence,
    literals: &[Literal],
    creates: &[Option<Sequence>],
    shows: impl Fn(&Observation) -> bool,
) -> Repaired {
    let mut harmless = Vec::new();
    // The sites count steps from the start, so steps are added only to the whole.
    let mut additions = Additions::default();
    for (literal, create) in literals.iter().zip(creates) {
        if literal.role == Role::Unknown && create.is_none() {
            continue;
        }
        let fresh = with_fresh_values(&sequence, &literal.sites);
        let run = executor.execute_in_isolation(&additions.apply(&fresh)).await;
        if shows(&run) {
            sequence = fresh;
            continue;
        }
        let is_rejected = |exchange: &Exchange| StatusClass::Rejection.contains(exchange.status());
        let is_in_path = literal.sites.iter().any(|site| site.part == Some(Part::Path));
        if !is_in_path && !run.cut_short && !run.exchanges.iter().any(is_rejected) {
            harmless.push(literal.value.clone());
        }

        let mut more = additions.clone();
        if let Some(create) = create {
            more.creates.push(with_fresh_values(create, &holders(create, &literal.value)));
        } else if literal.role == Role::Reused && literal.sites[0].step + 1 == sequence.steps.len() {
            more.repeats_last_step = true;
        } else {
            continue;
        }
        if shows(&executor.execute_in_isolation(&more.apply(&fresh)).await) {
            (sequence, additions) = (fresh, more);
        }
    }
    Repaired { sequence: additions.apply(&sequence), harmless }
}

/// The steps that stand in for what other sequences had done.
#[derive(Clone, Default)]
struct Additions {
    creates: Vec<Sequence>,
    /// The failing step is a create that fails because its key is taken.
    repeats_last_step: bool,
}

impl Additions {
    fn apply(&self, sequence: &Sequence) -> Sequence {
        let mut whole = sequence.clone();
        if self.repeats_last_step
            && let Some(last) = sequence.steps.last()
        {
            whole.steps.push(Step { id: sequence.unused_id(), ..last.clone() });
        }
        if self.creates.is_empty() {
            whole
        } else {
            with_related_history((0..).zip(self.creates.clone()), &whole)
        }
    }
}

fn with_fresh_values(sequence: &Sequence, sites: &[Site]) -> Sequence {
    let mut fresh = sequence.clone();
    for site in sites {
        let node = site.value(sequence).bare().clone().marked(Mark::Fresh);
        fresh.steps[site.step].request.replace_at(&site.path, node);
    }
    fresh
}
