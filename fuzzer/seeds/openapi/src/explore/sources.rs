//! Where the value of a slot, or the key of a resource, may come from, the likeliest first.

use std::collections::{BTreeSet, HashSet};

use spanfuzz_api::names::{self, KeyClass};
use spanfuzz_api::rank::{LIKELY, Wanted};
use spanfuzz_api::{Effect, Model, Place as ValuePlace, ResourceId};
use spanfuzz_ir::Text;
use spanfuzz_ir::name::squashed;

use super::graph::{Endpoint, EndpointId, Graph};
use super::plan::{Key, Offer, Plan, Source};
use super::supply::{CallId, Novelty, SlotId, Supply};
use crate::description::Place;
use crate::sample::{Field, Slot};

/// This many sources are tried for a field, and this many keys for a resource.
const MAX_SOURCES: usize = 16;
const MAX_KEYS: usize = 40;
const MAX_BLIND_GUESSES: usize = 3;
/// For a key of several slots, this many calls are considered, with this many values of each for a slot.
const MAX_CALLS: usize = 8;
const MAX_PER_SLOT: usize = 3;
/// What it adds to a score if a link, the user or an earlier experiment has named the offer for this slot.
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
    pub offer: Offer,
    pub score: i32,
    /// Whether the names alone make it likely.
    pub is_likely: bool,
    /// Whether it is a number that nothing links to the slot. Any create has one, and each costs a request to try.
    is_blind_guess: bool,
}

/// A slot that is being filled.
struct Need {
    wanted: Wanted,
    named: Vec<Offer>,
    /// Set if the user has bound the slot, so that no other offer may be used.
    is_stated: bool,
    /// The resource whose key it is in.
    resource: Option<ResourceId>,
    /// The calls that the sequence has anyway.
    present: Vec<CallId>,
}

impl<'a> Sources<'a> {
    fn own(&self) -> &'a Endpoint<'a> {
        &self.graph.endpoints[self.endpoint]
    }

    /// Whether a slot is a variable of a resource's key.
    pub fn is_in_key(&self, slot: &Slot) -> bool {
        let mut keys = self.own().resources.iter().flat_map(|it| &self.graph.resources[*it].resource.key);
        slot.place == Place::Path && keys.any(|key| self.own().key_slot(key) == *slot)
    }

    /// The key that a plan gives a resource.
    pub fn key_of<'p>(&'p self, plan: &'p Plan, resource: ResourceId) -> Option<&'p Key> {
        plan.keys.get(&resource).or(self.supply.usual_key(resource).map(|usual| &usual.key))
    }

    /// The offers that fill the path of a plan.
    pub fn in_path(&self, plan: &Plan) -> Vec<Offer> {
        let keys = self.own().resources.iter().filter_map(|resource| self.key_of(plan, *resource));
        keys.flat_map(|key| key.sources.iter().filter_map(Source::offer)).collect()
    }

    fn need(&self, field: &Field, context: &[String], ids: &[SlotId]) -> Need {
        let documentation = field.prose.as_ref().map_or("", |prose| &prose.summary);
        let wanted = Wanted::new(&field.slot.name, context, documentation.as_bytes(), field.is_number());
        let is_stated = self.model.binding_entry(self.own().id, &field.slot.name).is_some();
        let ids = if is_stated { &ids[..1] } else { ids };
        let named = ids.iter().filter_map(|id| self.supply.named.get(id)).flatten().copied().collect();
        Need { wanted, named, is_stated, resource: None, present: Vec::new() }
    }

    /// The sources for a parameter or a field that is no part of a key.
    pub fn for_field(&self, plan: &Plan, field: &Field) -> Vec<Ranked> {
        self.for_rejected_field(plan, field, "")
    }

    /// The same for a field that a rejection speaks of. Its words may say what kind of value is wanted.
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
            self.in_path(plan).iter().map(|offer| offer.call).chain(plan.after.iter().copied()).collect();

        let mut ranked = self.rank(&need, self.gather(&need));
        // What a slot of the same name was confirmed to take elsewhere is a good guess, unless the name is a bare `id`.
        let shared = self.supply.named.get(&SlotId::Name(name.clone())).filter(|_| !need.is_stated);
        for &offer in shared.into_iter().flatten() {
            ranked.retain(|other| other.offer != offer);
            ranked.push(Ranked {
                offer,
                score: self.score(&need, offer).map_or(0, |it| it.score) + 40,
                is_likely: true,
                is_blind_guess: false,
            });
        }
        self.best(ranked, MAX_SOURCES)
    }

    /// The offers that are worth scoring.
    fn gather(&self, need: &Need) -> BTreeSet<Offer> {
        let mut offers: BTreeSet<Offer> = need.named.iter().copied().collect();
        if need.is_stated {
            return offers;
        }
        let words = need.wanted.index_words();
        for scope in self.own().resources.iter().copied().map(Some).chain([None]) {
            offers.extend(self.supply.in_keys(scope));
            for word in &words {
                offers.extend(self.supply.filed_under(scope, word));
            }
        }
        for &call in &need.present {
            offers.extend(self.supply.offers_of(call));
        }
        offers
    }

    fn rank(&self, need: &Need, offers: impl IntoIterator<Item = Offer>) -> Vec<Ranked> {
        offers.into_iter().filter_map(|offer| self.score(need, offer)).collect()
    }

    fn score(&self, need: &Need, offer: Offer) -> Option<Ranked> {
        if need.named.contains(&offer) {
            return Some(Ranked { offer, score: NAMED + LIKELY, is_likely: true, is_blind_guess: false });
        }
        let (call, offered) = (&self.supply.calls[offer.call], self.supply.offered(offer));
        let (source, candidate) = (&self.graph.endpoints[call.endpoint], &offered.candidate);
        if need.is_stated || call.is_last || source.operation.effect == Effect::Remove {
            return None;
        }
        let by_name = need.wanted.score(candidate, &source.subject)?;
        let mut score = by_name;

        for resource in &source.resources {
            score += if self.own().resources.contains(resource) { 6 } else { -10 };
        }
        let parents = || self.own().resources.iter().copied().map(Some).chain([None]);
        if parents().any(|parent| self.supply.in_keys(parent).contains(&offer)) {
            score += 20;
        }
        score += match offered.novelty {
            Novelty::Old if matches!(candidate.place, ValuePlace::Request(..)) => -15,
            Novelty::Old => 0,
            Novelty::Varies | Novelty::Fresh if matches!(candidate.place, ValuePlace::Request(..)) => 9,
            Novelty::Varies | Novelty::Fresh => 12,
        };
        if self.supply.calls_of[call.endpoint][0] != offer.call {
            score -= 20;
        }
        if need.present.contains(&offer.call) {
            score += if need.wanted.names(candidate, &source.subject) { 15 } else { -5 };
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
            if affinity > 0 && offered.novelty == Novelty::Fresh && !candidate.is_part {
                score += 15;
            }
            let mut parents = self
                .own()
                .resources
                .iter()
                .filter_map(|it| self.supply.usual_key(*it).filter(|_| *it != resource));
            if parents.any(|parent| parent.key.offer() == Some(offer)) {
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
            || need.present.contains(&offer.call);
        Some(Ranked {
            offer,
            score,
            is_likely: by_name >= LIKELY,
            is_blind_guess: candidate.is_number() && !is_related,
        })
    }

    /// The best ones. A text that several responses repeat counts once.
    fn best(&self, mut ranked: Vec<Ranked>, count: usize) -> Vec<Ranked> {
        ranked.sort_by_key(|ranked| (-ranked.score, ranked.offer));
        let mut seen: HashSet<(Option<ValuePlace>, Text)> = HashSet::new();
        ranked.retain(|ranked| {
            let candidate = &self.supply.offered(ranked.offer).candidate;
            // Two numbers may be equal by chance, as the first issue's `id` and `number` are.
            seen.insert((candidate.is_number().then(|| candidate.place.clone()), candidate.value.to_text()))
        });
        let mut blind_guesses = 0;
        ranked.retain(|ranked| {
            blind_guesses += usize::from(ranked.is_blind_guess);
            !ranked.is_blind_guess || blind_guesses <= MAX_BLIND_GUESSES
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
            let context: Vec<String> =
                node.noun.iter().filter(|_| position + 1 == node.key.len()).cloned().collect();
            let need = self.need(field, &context, &[SlotId::Key(resource, key.segment)]);
            needs.push(Need { resource: Some(resource), ..need });
        }
        Some(needs)
    }

    /// The keys that may name an object of a resource. `fields` are those of a draft of the operation.
    pub fn for_key(&self, resource: ResourceId, fields: &[Field]) -> Vec<Key> {
        let node = &self.graph.resources[resource];
        let slots = node.resource.key.len();
        let Some(needs) = self.key_needs(resource, fields) else {
            return vec![Key::new(vec![Source::Sample; slots])];
        };
        let suppliers = node.suppliers.iter().flat_map(|supplier| &self.supply.calls_of[*supplier]);
        let supplied: Vec<Offer> = suppliers.flat_map(|call| self.supply.offers_of(*call)).collect();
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
                self.best(only, MAX_KEYS).iter().map(|it| (it.score, vec![Source::Call(it.offer)])).collect()
            }
            _ => self.composite_keys(resource, &per_slot),
        };
        if !needs.iter().any(|need| need.is_stated) {
            let is_key = |field: &&Field| self.is_in_key(&field.slot);
            let last = fields.iter().rfind(is_key);
            // An enum's member or an example is more than a guess.
            let is_given = last.is_some_and(|field| !field.is_open || field.is_stated);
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

    /// `/raw/{filepath}` probably takes what `/contents/{filepath}` does.
    fn favour_keys_of_same_name(&self, name: &Text, ranked: &mut [Ranked]) {
        let shared = self.supply.named.get(&SlotId::Name(name.clone())).map_or(&[][..], Vec::as_slice);
        for ranked in ranked.iter_mut().filter(|ranked| shared.contains(&ranked.offer)) {
            ranked.score += 30;
        }
    }

    fn holds_slash(&self, key: &Key) -> bool {
        let mut offers = key.sources.iter().filter_map(Source::offer);
        offers.any(|offer| self.supply.offered(offer).candidate.value.bytes().contains(&b'/'))
    }

    /// The slots of one key mostly come from one exchange. The others may be the user, or another resource's key.
    fn composite_keys(&self, resource: ResourceId, per_slot: &[Vec<Ranked>]) -> Vec<(i32, Vec<Source>)> {
        let mut calls: Vec<CallId> = Vec::new();
        for ranked in self.best(per_slot[per_slot.len() - 1].clone(), MAX_KEYS) {
            if calls.len() < MAX_CALLS && !calls.contains(&ranked.offer.call) {
                calls.push(ranked.offer.call);
            }
        }
        let of_call = |slot: &[Ranked], call: CallId| {
            self.best(slot.iter().copied().filter(|ranked| ranked.offer.call == call).collect(), MAX_PER_SLOT)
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
            let last =
                per_slot[per_slot.len() - 1].iter().find(|ranked| Some(ranked.offer) == known.key.offer());
            keys.push((last.map_or(LIKELY, |last| last.score) + 10, known.key.sources.clone()));
        }
        keys
    }

    /// Each choice of one offer for every slot, with its mean score. Two slots take two different values, or the same
    /// value of two objects.
    fn combinations(&self, per_slot: Vec<Vec<Ranked>>, bonus: i32) -> Vec<(i32, Vec<Source>)> {
        let mut partial: Vec<(i32, Vec<Source>)> = vec![(0, Vec::new())];
        for slot in &per_slot {
            let mut longer = Vec::new();
            for (score, sources) in &partial {
                for ranked in slot {
                    let (source, penalty) = match sources.contains(&Source::Call(ranked.offer)) {
                        true => (Source::SecondCall(ranked.offer), 40),
                        false => (Source::Call(ranked.offer), 0),
                    };
                    longer.push((score + ranked.score - penalty, [&sources[..], &[source]].concat()));
                }
            }
            longer.sort_by_key(|(score, _)| -score);
            longer.truncate(MAX_KEYS);
            partial = longer;
        }
        partial.into_iter().map(|(score, sources)| (score / per_slot.len() as i32 + bonus, sources)).collect()
    }

    /// The keys that one call may give a resource: first at the places of the keys that are known.
    pub fn key_from_call(&self, resource: ResourceId, call: CallId, fields: &[Field]) -> Vec<Key> {
        let same_place = |source: &Source| {
            let place = &self.supply.offered(source.offer()?).candidate.place;
            self.supply
                .offers_of(call)
                .find(|offer| self.supply.offered(*offer).candidate.place == *place)
                .map(Source::Call)
        };
        let mut keys: Vec<Key> = Vec::new();
        for known in &self.supply.keys[resource] {
            let sources = known.key.sources.iter().map(same_place).collect::<Option<_>>();
            keys.extend(sources.map(|sources| Key { sources, ..known.key.clone() }));
        }
        let of_call = |need: &Need| self.best(self.rank(need, self.supply.offers_of(call)), MAX_PER_SLOT);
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

    /// Ties the slots whose names say that they identify an object, before any request has been rejected.
    pub fn with_likely_ties(&self, plan: &Plan, fields: &[Field]) -> Plan {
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
                || plan.ties.get(&field.slot).is_some_and(|it| it.offer().is_some())
            {
                continue;
            }

            let is_own_id =
                field.slot.owner.is_none() && name.nouns.iter().all(|noun| self.own().subject.contains(noun));
            let adds = self.own().operation.effect == Effect::Add && !self.own().operation.ends_in_variable();
            let source = if adds && is_own_id && is_id && !is_named {
                // A service mostly chooses the ID of what it creates, or takes a given one to mean an update.
                Source::New
            } else {
                let is_likely = |ranked: &Ranked| {
                    {
                        let is_new = self.supply.offered(ranked.offer).novelty != Novelty::Old;
                        // An optional field is not worth a read before every request.
                        let is_worth_it = field.required || is_named || is_new || is_state;
                        (ranked.is_likely && is_worth_it)
                            || (is_noun && self.is_key_of_noun(ranked.offer, &name))
                    }
                };
                match self.for_field(&plan, field).into_iter().find(is_likely) {
                    Some(ranked) if !(adds && is_own_id && is_state) => {
                        self.unshared(&plan, &field.slot, ranked.offer)
                    }
                    _ if is_noun => continue,
                    _ => Source::Nothing,
                }
            };
            match is_named && source.offer().is_some() {
                true => plan = plan.with_tie(&field.slot, source),
                false => drop(plan.ties.insert(field.slot.clone(), source)),
            }
        }
        plan
    }

    /// The plan with each of its optional parameters in turn naming an object that the sequence creates.
    pub fn with_own_filter(&self, plan: &Plan, fields: &[Field]) -> Vec<Plan> {
        let mut scored = Vec::new();
        for field in fields.iter().filter(|field| field.may_name_object && field.value.is_none()) {
            let is_own = |ranked: &Ranked| {
                ranked.is_likely && self.supply.offered(ranked.offer).novelty != Novelty::Old
            };
            if let Some(best) = self.for_field(plan, field).into_iter().find(is_own) {
                scored.push((best.score, plan.with_tie(&field.slot, Source::Call(best.offer))));
            }
        }
        scored.sort_by_key(|(score, _)| -score);
        scored.into_iter().map(|(_, plan)| plan).collect()
    }

    /// Whether an offer identifies what a create of this noun has made, as the `id` of `POST /products` does for `product`.
    fn is_key_of_noun(&self, offer: Offer, name: &names::Name) -> bool {
        let (offered, source) =
            (self.supply.offered(offer), &self.graph.endpoints[self.supply.calls[offer.call].endpoint]);
        offered.novelty != Novelty::Old
            && offered.candidate.name.identifies()
            && name.nouns.last().is_some_and(|noun| source.subject.contains(noun))
    }

    /// `from_account` and `to_account` must not be the same account.
    pub fn unshared(&self, plan: &Plan, slot: &Slot, offer: Offer) -> Source {
        let is_taken =
            plan.ties.iter().any(|(other, source)| other.name != slot.name && *source == Source::Call(offer));
        if is_taken && self.supply.offered(offer).novelty != Novelty::Old {
            Source::SecondCall(offer)
        } else {
            Source::Call(offer)
        }
    }
}
