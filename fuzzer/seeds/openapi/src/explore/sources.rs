//! Ranks the possible sources for the value of a slot or the key of a resource.

use std::collections::{BTreeSet, HashSet};

use spanfuzz_api::names::{self, KeyClass};
use spanfuzz_api::rank::{LIKELY, Wanted};
use spanfuzz_api::{Effect, Model, Place as ValuePlace, ResourceId};
use spanfuzz_ir::Text;
use spanfuzz_ir::name::squashed;

use super::graph::{Endpoint, EndpointId, Graph};
use super::plan::{Key, OutputId, Plan, Source};
use super::supply::{CallId, Novelty, SlotId, Supply};
use crate::description::Place;
use crate::sample::{Field, Slot};

/// The maximum number of sources tried for a field, and of keys tried for a resource.
const MAX_SOURCES: usize = 16;
const MAX_KEYS: usize = 40;
const MAX_UNRELATED_NUMBERS: usize = 3;
/// For a composite key, the maximum number of calls considered, and of values from each call for one slot.
const MAX_CALLS: usize = 8;
const MAX_PER_SLOT: usize = 3;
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

/// A slot that needs a value.
struct Need {
    wanted: Wanted,
    named: Vec<OutputId>,
    /// Whether the user has bound the slot, in which case no other output may be used.
    is_user_bound: bool,
    /// The resource whose key contains the slot.
    resource: Option<ResourceId>,
    /// The calls that are already in the sequence.
    present: Vec<CallId>,
}

impl<'a> Sources<'a> {
    fn own(&self) -> &'a Endpoint<'a> {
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
        keys.flat_map(|key| key.sources.iter().filter_map(Source::output_id)).collect()
    }

    fn need(&self, field: &Field, context: &[String], ids: &[SlotId]) -> Need {
        let documentation = field.prose.as_ref().map_or("", |prose| &prose.summary);
        let wanted = Wanted::new(&field.slot.name, context, documentation.as_bytes(), field.is_number());
        let is_user_bound = self.model.binding_entry(self.own().id, &field.slot.name).is_some();
        let ids = if is_user_bound { &ids[..1] } else { ids };
        let named = ids.iter().filter_map(|id| self.supply.named.get(id)).flatten().copied().collect();
        Need { wanted, named, is_user_bound, resource: None, present: Vec::new() }
    }

    /// Returns the sources for a parameter or field that is not part of a key.
    pub fn for_field(&self, plan: &Plan, field: &Field) -> Vec<Ranked> {
        self.for_rejected_field(plan, field, "")
    }

    /// Like [`Self::for_field`], but also uses a rejection's message, which may say what type of value is expected.
    pub fn for_rejected_field(&self, plan: &Plan, field: &Field, message: &str) -> Vec<Ranked> {
        let Slot { owner, name, .. } = &field.slot;
        let owner = owner
            .as_ref()
            .filter(|owner| !names::is_wrapper(&squashed(owner)))
            .and_then(|it| names::noun(it));
        let context = match owner {
            _ if !names::Name::new(name).nouns.is_empty() && !names::is_wrapper(&squashed(name)) => {
                Vec::new()
            }
            Some(owner) => vec![owner],
            None => self.own().subject.clone(),
        };
        let mut need = self.need(field, &context, &[SlotId::Field(self.endpoint, name.clone())]);
        need.wanted.add_documentation(message.as_bytes());
        need.present =
            self.in_path(plan).iter().map(|id| id.call).chain(plan.after.iter().copied()).collect();

        let mut ranked = self.rank(&need, self.gather(&need));
        // A source that was confirmed for another slot with the same name is a good guess.
        let shared =
            if need.is_user_bound { None } else { self.supply.named.get(&SlotId::Name(name.clone())) };
        for &output_id in shared.into_iter().flatten() {
            ranked.retain(|other| other.output_id != output_id);
            ranked.push(Ranked {
                output_id,
                score: self.score(&need, output_id).map_or(0, |it| it.score) + 40,
                is_likely: true,
                is_unrelated_number: false,
            });
        }
        self.best(ranked, MAX_SOURCES)
    }

    /// Collects the outputs that are worth scoring.
    fn gather(&self, need: &Need) -> BTreeSet<OutputId> {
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

    fn rank(&self, need: &Need, outputs: impl IntoIterator<Item = OutputId>) -> Vec<Ranked> {
        outputs.into_iter().filter_map(|output_id| self.score(need, output_id)).collect()
    }

    fn score(&self, need: &Need, output_id: OutputId) -> Option<Ranked> {
        if need.named.contains(&output_id) {
            return Some(Ranked {
                output_id,
                score: NAMED + LIKELY,
                is_likely: true,
                is_unrelated_number: false,
            });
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
            let mut parents = self
                .own()
                .resources
                .iter()
                .filter(|it| **it != resource)
                .filter_map(|it| self.supply.default_key(*it));
            if parents.any(|parent| parent.key.output_id() == Some(output_id)) {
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
        Some(Ranked {
            output_id,
            score,
            is_likely: by_name >= LIKELY,
            is_unrelated_number: candidate.is_number() && !is_related,
        })
    }

    /// Returns the `count` best outputs. A string that appears in several responses counts once.
    fn best(&self, mut ranked: Vec<Ranked>, count: usize) -> Vec<Ranked> {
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

    fn key_needs(&self, resource: ResourceId, fields: &[Field]) -> Option<Vec<Need>> {
        let node = &self.graph.resources[resource].resource;
        let mut needs = Vec::new();
        for (position, key) in node.key.iter().enumerate() {
            let slot = self.own().key_slot(key);
            let field = fields.iter().find(|field| field.slot == slot)?;
            let context = if position + 1 == node.key.len() { node.noun.as_slice() } else { &[] };
            let need = self.need(field, context, &[SlotId::Key(resource, key.segment)]);
            needs.push(Need { resource: Some(resource), ..need });
        }
        Some(needs)
    }

    /// Returns the candidate keys for a resource. `fields` come from a draft of the operation.
    pub fn for_key(&self, resource: ResourceId, fields: &[Field]) -> Vec<Key> {
        let node = &self.graph.resources[resource];
        let slots = node.resource.key.len();
        let Some(needs) = self.key_needs(resource, fields) else {
            return vec![Key::new(vec![Source::Sample; slots])];
        };
        let suppliers = node.suppliers.iter().flat_map(|supplier| &self.supply.calls_of[*supplier]);
        let supplied: Vec<OutputId> = suppliers.flat_map(|call| self.supply.outputs_of(*call)).collect();
        let per_slot: Vec<Vec<Ranked>> = (needs.iter())
            .map(|need| {
                self.rank(
                    need,
                    self.gather(need).into_iter().chain(supplied.iter().copied()).collect::<BTreeSet<_>>(),
                )
            })
            .collect();

        let mut scored: Vec<(i32, Vec<Source>)> = match &per_slot[..] {
            [only] => {
                let mut only = only.clone();
                self.favour_keys_of_same_name(&node.resource.key[0].name, &mut only);
                self.best(only, MAX_KEYS)
                    .iter()
                    .map(|it| (it.score, vec![Source::Call(it.output_id)]))
                    .collect()
            }
            _ => self.composite_keys(resource, &per_slot),
        };
        if !needs.iter().any(|need| need.is_user_bound) {
            let is_key = |field: &&Field| self.is_in_key(&field.slot);
            let last = fields.iter().rfind(is_key);
            // An enum member or an example is more likely to exist than a generated value.
            let is_given = last.is_some_and(|field| !field.is_open || field.has_example);
            scored.push((if is_given { 80 } else { 30 }, vec![Source::Sample; slots]));
        }
        scored.sort_by_key(|(score, _)| -score);

        let mut keys: Vec<Key> = Vec::new();
        if self.own().may_choose_key() && self.own().resource() == Some(resource) {
            let mut sources = scored.first().map_or(vec![Source::Sample; slots], |(_, best)| best.clone());
            sources[slots - 1] = Source::New;
            keys.push(Key::new(sources));
        }
        for (_, sources) in scored.into_iter().take(MAX_KEYS) {
            let key = Key::new(sources);
            if self.holds_slash(&key) {
                keys.push(Key { spans_segments: true, ..key.clone() });
            }
            keys.push(key);
        }
        keys
    }

    /// Raises the score of sources confirmed for the same name, since `/raw/{filepath}` probably takes the same value
    /// as `/contents/{filepath}`.
    fn favour_keys_of_same_name(&self, name: &Text, ranked: &mut [Ranked]) {
        let shared = self.supply.named.get(&SlotId::Name(name.clone())).map_or(&[][..], Vec::as_slice);
        for ranked in ranked.iter_mut().filter(|ranked| shared.contains(&ranked.output_id)) {
            ranked.score += 30;
        }
    }

    fn holds_slash(&self, key: &Key) -> bool {
        let mut outputs = key.sources.iter().filter_map(Source::output_id);
        outputs.any(|output_id| self.supply.candidate(output_id).value.bytes().contains(&b'/'))
    }

    /// Returns scored candidates for a key with several slots. The slots usually come from one exchange, but some may
    /// come from the current user or from another resource's key.
    fn composite_keys(&self, resource: ResourceId, per_slot: &[Vec<Ranked>]) -> Vec<(i32, Vec<Source>)> {
        let mut calls: Vec<CallId> = Vec::new();
        for ranked in self.best(per_slot[per_slot.len() - 1].clone(), MAX_KEYS) {
            if calls.len() < MAX_CALLS && !calls.contains(&ranked.output_id.call) {
                calls.push(ranked.output_id.call);
            }
        }
        let of_call = |slot: &[Ranked], call: CallId| {
            self.best(
                slot.iter().copied().filter(|ranked| ranked.output_id.call == call).collect(),
                MAX_PER_SLOT,
            )
        };
        let mut keys = Vec::new();
        for call in calls {
            keys.extend(self.combinations(per_slot.iter().map(|slot| of_call(slot, call)).collect(), 15));
        }
        keys.extend(self.combinations(
            per_slot.iter().map(|slot| self.best(slot.clone(), MAX_PER_SLOT + 1)).collect(),
            0,
        ));

        let others =
            self.supply.keys.iter().enumerate().filter(|(other, _)| *other != resource && per_slot.len() > 1);
        let known = others
            .flat_map(|(_, keys)| keys)
            .filter(|it| it.is_own && it.key.sources.len() == per_slot.len());
        for known in known.take(MAX_CALLS) {
            let last = per_slot[per_slot.len() - 1]
                .iter()
                .find(|ranked| Some(ranked.output_id) == known.key.output_id());
            keys.push((last.map_or(LIKELY, |last| last.score) + 10, known.key.sources.clone()));
        }
        keys
    }

    /// Returns the combinations of one output per slot, with their mean scores. If two slots use the same output, the
    /// second takes it from a second object.
    fn combinations(&self, per_slot: Vec<Vec<Ranked>>, bonus: i32) -> Vec<(i32, Vec<Source>)> {
        let mut partial: Vec<(i32, Vec<Source>)> = vec![(0, Vec::new())];
        for slot in &per_slot {
            let mut longer = Vec::new();
            for (score, sources) in &partial {
                for ranked in slot {
                    let is_taken = sources.contains(&Source::Call(ranked.output_id));
                    let source = if is_taken {
                        Source::SecondCall(ranked.output_id)
                    } else {
                        Source::Call(ranked.output_id)
                    };
                    let penalty = if is_taken { 40 } else { 0 };
                    longer.push((score + ranked.score - penalty, [&sources[..], &[source]].concat()));
                }
            }
            longer.sort_by_key(|(score, _)| -score);
            longer.truncate(MAX_KEYS);
            partial = longer;
        }
        partial.into_iter().map(|(score, sources)| (score / per_slot.len() as i32 + bonus, sources)).collect()
    }

    /// Returns the candidate keys that one call provides for a resource, starting with the places that known keys
    /// use.
    pub fn key_from_call(&self, resource: ResourceId, call: CallId, fields: &[Field]) -> Vec<Key> {
        let same_place = |source: &Source| {
            let place = &self.supply.candidate(source.output_id()?).place;
            self.supply.output_at(call, place).map(Source::Call)
        };
        let mut keys: Vec<Key> = Vec::new();
        for known in &self.supply.keys[resource] {
            if let Some(sources) = known.key.sources.iter().map(same_place).collect() {
                keys.push(Key { sources, ..known.key.clone() });
            }
        }
        let of_call = |need: &Need| self.best(self.rank(need, self.supply.outputs_of(call)), MAX_PER_SLOT);
        let per_slot =
            self.key_needs(resource, fields).unwrap_or_default().iter().map(of_call).collect::<Vec<_>>();
        if !per_slot.is_empty() {
            keys.extend(self.combinations(per_slot, 0).into_iter().map(|(_, sources)| Key::new(sources)));
        }
        let mut seen = HashSet::new();
        keys.retain(|key| seen.insert(key.clone()));
        keys.truncate(MAX_PER_SLOT);
        keys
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
        let (output, source) = (
            self.supply.output(output_id),
            &self.graph.endpoints[self.supply.calls[output_id.call].endpoint],
        );
        output.novelty != Novelty::Old
            && output.candidate.name.identifies()
            && name.nouns.last().is_some_and(|noun| source.subject.contains(noun))
    }

    /// Returns a source for the output, using a second object if another field already uses it. For example,
    /// `from_account` and `to_account` must differ.
    pub fn unshared(&self, plan: &Plan, slot: &Slot, output_id: OutputId) -> Source {
        let is_taken = plan
            .bindings
            .iter()
            .any(|(other, source)| other.name != slot.name && *source == Source::Call(output_id));
        if is_taken && self.supply.is_new(output_id) {
            Source::SecondCall(output_id)
        } else {
            Source::Call(output_id)
        }
    }
}
