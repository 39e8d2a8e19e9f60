//! Ranks the outputs of earlier calls as sources for the value of one slot, and binds the slots that have a likely one.

use std::collections::{BTreeSet, HashSet};

use spanfuzz_api::names::{self, KeyClass};
use spanfuzz_api::rank::{LIKELY, Wanted};
use spanfuzz_api::{Effect, Model, Place as ValuePlace, ResourceId};
use spanfuzz_ir::Text;
use spanfuzz_ir::name::squashed;

use super::graph::{Endpoint, EndpointId, Graph};
use super::plan::{CallId, Key, OutputId, Plan, Source};
use super::supply::{Novelty, SlotId, Supply};
use crate::description::Place;
use crate::sample::{Field, Slot};

/// The maximum number of sources tried for a field.
const MAX_SOURCES: usize = 16;
const MAX_UNRELATED_NUMBERS: usize = 3;
/// A source with this score is worth trying before a rejection has named its field.
pub const GOOD: i32 = 60;
/// The score bonus for an output that a link, the user or an earlier experiment has bound to this slot.
const NAMED: i32 = 200;

/// Ranks sources for the slots of one operation.
pub struct Sources<'a> {
    pub graph: &'a Graph<'a>,
    pub supply: &'a Supply,
    pub model: &'a Model,
    pub endpoint: EndpointId,
}

#[derive(Clone, Copy)]
pub struct Ranked {
    pub output_id: OutputId,
    pub score: i32,
    /// Whether the names alone make it likely.
    pub is_likely: bool,
    /// Whether it is a number unrelated to the slot. Every create returns such numbers, and each costs a request to
    /// try.
    is_unrelated_number: bool,
}

impl Ranked {
    fn likely(output_id: OutputId, score: i32) -> Self {
        Self { output_id, score, is_likely: true, is_unrelated_number: false }
    }
}

/// A slot that needs a value.
pub struct Need {
    wanted: Wanted,
    named: Vec<OutputId>,
    /// Whether the user has bound the slot, in which case no other output may be used.
    pub is_user_bound: bool,
    /// The resource whose key contains the slot.
    pub resource: Option<ResourceId>,
    /// The calls that are already in the sequence.
    present: Vec<CallId>,
}

impl<'a> Sources<'a> {
    pub fn own(&self) -> &'a Endpoint<'a> {
        &self.graph.endpoints[self.endpoint]
    }

    /// Returns whether a slot is a variable of a resource's key.
    pub fn is_in_key(&self, slot: &Slot) -> bool {
        let mut keys = self.own().resources.iter().flat_map(|it| &self.graph.resources[*it].resource.key);
        slot.place == Place::Path && keys.any(|key| self.own().key_slot(key) == *slot)
    }

    /// Returns the key that a plan uses for a resource.
    pub fn key_of<'p>(&'p self, plan: &'p Plan, resource: ResourceId) -> Option<&'p Key> {
        plan.keys.get(&resource).or(self.supply.default_key(resource).map(|default| &default.key))
    }

    /// Returns the outputs that a plan uses in the path.
    pub fn in_path(&self, plan: &Plan) -> Vec<OutputId> {
        let keys = self.own().resources.iter().filter_map(|resource| self.key_of(plan, *resource));
        keys.flat_map(Key::output_ids).collect()
    }

    pub fn need(&self, field: &Field, context: &[String], id: &SlotId) -> Need {
        let documentation = field.prose.as_ref().map_or("", |prose| &prose.summary);
        let wanted = Wanted::new(&field.slot.name, context, documentation.as_bytes(), field.is_number());
        let is_user_bound = self.model.binding_entry(self.own().id, &field.slot.name).is_some();
        let named = self.supply.named.get(id).cloned().unwrap_or_default();
        Need { wanted, named, is_user_bound, resource: None, present: Vec::new() }
    }

    /// Returns the sources for a parameter or field that is not part of a key.
    pub fn for_field(&self, plan: &Plan, field: &Field) -> Vec<Ranked> {
        self.for_rejected_field(plan, field, "")
    }

    /// Like [`Self::for_field`], but also uses a rejection's message, which may say what type of value is expected.
    pub fn for_rejected_field(&self, plan: &Plan, field: &Field, message: &str) -> Vec<Ranked> {
        let Slot { owner, name, .. } = &field.slot;
        let is_wrapper = |name: &Text| names::is_wrapper(&squashed(name));
        let context = match owner.as_ref().filter(|it| !is_wrapper(it)).and_then(|it| names::noun(it)) {
            _ if !names::Name::new(name).nouns.is_empty() && !is_wrapper(name) => Vec::new(),
            Some(owner) => vec![owner],
            None => self.own().subject.clone(),
        };
        let mut need = self.need(field, &context, &SlotId::Field(self.endpoint, name.clone()));
        need.wanted.add_documentation(message.as_bytes());
        need.present =
            self.in_path(plan).iter().map(|id| id.call).chain(plan.after.iter().copied()).collect();

        let mut ranked = self.rank(&need, self.gather(&need));
        // A source that was confirmed for another slot with the same name is a good guess.
        let shared =
            if need.is_user_bound { None } else { self.supply.named.get(&SlotId::Name(name.clone())) };
        for &output_id in shared.into_iter().flatten() {
            ranked.retain(|other| other.output_id != output_id);
            ranked
                .push(Ranked::likely(output_id, self.score(&need, output_id).map_or(0, |it| it.score) + 40));
        }
        self.best(ranked, MAX_SOURCES)
    }

    /// Collects the outputs that are worth scoring.
    pub fn gather(&self, need: &Need) -> BTreeSet<OutputId> {
        let mut outputs: BTreeSet<OutputId> = need.named.iter().copied().collect();
        if need.is_user_bound {
            return outputs;
        }
        let words = need.wanted.index_words();
        for scope in self.own().scopes() {
            outputs.extend(self.supply.in_keys(scope));
            for word in &words {
                outputs.extend(self.supply.indexed_under(scope, word));
            }
        }
        for &call in &need.present {
            outputs.extend(self.supply.outputs_of(call));
        }
        outputs
    }

    pub fn rank(&self, need: &Need, outputs: impl IntoIterator<Item = OutputId>) -> Vec<Ranked> {
        outputs.into_iter().filter_map(|output_id| self.score(need, output_id)).collect()
    }

    fn score(&self, need: &Need, output_id: OutputId) -> Option<Ranked> {
        if need.named.contains(&output_id) {
            return Some(Ranked::likely(output_id, NAMED + LIKELY));
        }
        let (call, output) = (&self.supply.calls[output_id.call], self.supply.output(output_id));
        let (source, candidate) = (&self.graph.endpoints[call.endpoint], &output.candidate);
        if need.is_user_bound || call.is_last || source.operation.effect == Effect::Delete {
            return None;
        }
        let by_name = need.wanted.score(candidate, &source.subject)?;
        let mut score = by_name;

        for resource in &source.resources {
            score += if self.own().resources.contains(resource) { 6 } else { -10 };
        }
        if self.own().scopes().any(|parent| self.supply.in_keys(parent).contains(&output_id)) {
            score += 20;
        }
        score += match output.novelty {
            Novelty::Old if matches!(candidate.place, ValuePlace::Request(..)) => -15,
            Novelty::Old => 0,
            Novelty::Varies | Novelty::Fresh if matches!(candidate.place, ValuePlace::Request(..)) => 9,
            Novelty::Varies | Novelty::Fresh => 12,
        };
        if self.supply.calls_of[call.endpoint][0] != output_id.call {
            score -= 20;
        }
        if need.present.contains(&output_id.call) {
            score += if need.wanted.has_noun_of(candidate, &source.subject) { 15 } else { -5 };
        }

        if let Some(resource) = need.resource {
            // A call that needs the resource's key cannot supply it, unless it chose that key itself.
            let chose_key =
                call.plan.keys.get(&resource).is_some_and(Key::is_new) || call.recording.is_some();
            let is_write_to_list_item = candidate.is_listed && source.is_read() && !self.own().is_read();
            if (source.resources.contains(&resource) && !chose_key)
                || (is_write_to_list_item && self.supply.has_own_key(resource))
            {
                return None;
            }
            score += 10 * i32::from(call.is_enriched);
            if candidate.value.bytes().iter().any(|byte| b" /".contains(byte)) {
                score -= 10;
            }
            let affinity = source.affinity(resource) as i32;
            if affinity > 0 && output.novelty == Novelty::Fresh && !candidate.is_part {
                score += 15;
            }
            let parents = self.own().resources.iter().filter(|it| **it != resource);
            if parents
                .filter_map(|it| self.supply.default_key(*it))
                .any(|it| it.key.output_id() == Some(output_id))
            {
                score -= 40;
            }
            let is_about_it = candidate.containers.len() <= 1;
            score += if source.is_read() || !is_about_it { affinity / 2 } else { affinity };
            if chose_key
                && source.resource() == Some(resource)
                && matches!(candidate.place, ValuePlace::Request(spanfuzz_api::RequestPart::Path, _))
            {
                score += 30;
            }
        }
        let is_related = need.wanted.mentions(candidate, &source.subject)
            || need.resource.is_some_and(|resource| source.affinity(resource) > 0)
            || need.present.contains(&output_id.call);
        let is_unrelated_number = candidate.is_number() && !is_related;
        Some(Ranked { output_id, score, is_likely: by_name >= LIKELY, is_unrelated_number })
    }

    /// Returns the `count` best outputs. A string that appears in several responses counts once.
    pub fn best(&self, mut ranked: Vec<Ranked>, count: usize) -> Vec<Ranked> {
        ranked.sort_by_key(|ranked| (-ranked.score, ranked.output_id));
        let mut seen: HashSet<(Option<ValuePlace>, Text)> = HashSet::new();
        ranked.retain(|ranked| {
            let candidate = self.supply.candidate(ranked.output_id);
            // Two numbers may be equal by chance, as the first issue's `id` and `number` are.
            seen.insert((candidate.is_number().then(|| candidate.place.clone()), candidate.value.to_text()))
        });
        let mut unrelated_numbers = 0;
        ranked.retain(|ranked| {
            unrelated_numbers += usize::from(ranked.is_unrelated_number);
            !ranked.is_unrelated_number || unrelated_numbers <= MAX_UNRELATED_NUMBERS
        });
        ranked.truncate(count);
        ranked
    }

    /// Binds the slots whose names suggest that they identify an object, without waiting for a rejection.
    pub fn with_likely_bindings(&self, plan: &Plan, fields: &[Field]) -> Plan {
        let mut plan = plan.clone();
        for field in fields.iter().filter(|field| field.may_name_object && !self.is_in_key(&field.slot)) {
            let name = names::Name::new(&field.slot.name);
            let is_named =
                self.supply.named.contains_key(&SlotId::Field(self.endpoint, field.slot.name.clone()));
            let is_id = name.class() == Some(KeyClass::Id) && field.slot.place != Place::Header;
            let is_state = name.class() == Some(KeyClass::State);
            let is_noun =
                name.key.is_none() && field.required && !names::is_wrapper(&squashed(&field.slot.name));
            if !(is_named || is_id || is_state || is_noun)
                || plan.bindings.get(&field.slot).is_some_and(|it| it.output_id().is_some())
            {
                continue;
            }

            let is_own_id =
                field.slot.owner.is_none() && name.nouns.iter().all(|noun| self.own().subject.contains(noun));
            let adds =
                self.own().operation.effect == Effect::Create && !self.own().operation.ends_in_variable();
            let source = if adds && is_own_id && is_id && !is_named {
                // A service usually assigns the ID of a new object itself, or treats a given ID as an update.
                Source::New
            } else {
                let is_likely = |ranked: &Ranked| {
                    let is_new = self.supply.is_new(ranked.output_id);
                    // An optional field does not justify a read before every request.
                    let is_worth_it = field.required || is_named || is_new || is_state;
                    (ranked.is_likely && is_worth_it)
                        || (is_noun && self.is_key_of_noun(ranked.output_id, &name))
                };
                match self.for_field(&plan, field).into_iter().find(is_likely) {
                    Some(ranked) if !(adds && is_own_id && is_state) => {
                        self.unshared(&plan, &field.slot, ranked.output_id)
                    }
                    _ if is_noun => continue,
                    _ => Source::Nothing,
                }
            };
            if is_named && source.output_id().is_some() {
                plan = plan.with_binding(&field.slot, source);
            } else {
                plan.bindings.insert(field.slot.clone(), source);
            }
        }
        plan
    }

    /// Returns plans that each bind one optional parameter to an object that the sequence creates.
    pub fn with_own_filter(&self, plan: &Plan, fields: &[Field]) -> Vec<Plan> {
        let mut scored = Vec::new();
        for field in fields.iter().filter(|field| field.may_name_object && field.value.is_none()) {
            let is_own = |ranked: &Ranked| ranked.is_likely && self.supply.is_new(ranked.output_id);
            if let Some(best) = self.for_field(plan, field).into_iter().find(is_own) {
                scored.push((best.score, plan.with_binding(&field.slot, Source::Call(best.output_id))));
            }
        }
        scored.sort_by_key(|(score, _)| -score);
        scored.into_iter().map(|(_, plan)| plan).collect()
    }

    /// Returns whether an output identifies a new object of this name's type, as the `id` from `POST /products` does
    /// for `product`.
    fn is_key_of_noun(&self, output_id: OutputId, name: &names::Name) -> bool {
        let source = &self.graph.endpoints[self.supply.calls[output_id.call].endpoint];
        self.supply.is_new(output_id)
            && self.supply.candidate(output_id).name.identifies()
            && name.nouns.last().is_some_and(|noun| source.subject.contains(noun))
    }

    /// Returns a source for the output, using a second object if another field already uses it. For example,
    /// `from_account` and `to_account` must differ.
    pub fn unshared(&self, plan: &Plan, slot: &Slot, output_id: OutputId) -> Source {
        let source = Source::Call(output_id);
        let is_taken = plan.bindings.iter().any(|(other, bound)| other.name != slot.name && *bound == source);
        if is_taken && self.supply.is_new(output_id) { Source::SecondCall(output_id) } else { source }
    }
}
