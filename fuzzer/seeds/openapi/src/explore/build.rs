//! Turns a plan into a sequence: the operation's request, after the steps that supply what it needs.

use std::collections::{BTreeMap, HashMap};

use spanfuzz_api::shape::unused;
use spanfuzz_api::{Corrections, Place as ValuePlace, RequestPart, ResourceId};
use spanfuzz_ir::{Descend, Mark, Reference, Sequence, Step, StepId, Value};

use super::graph::{Endpoint, EndpointId, Graph};
use super::plan::{Key, Offer, Plan, Source};
use super::supply::{CallId, Supply};
use super::traffic;
use crate::description::Place;
use crate::request::{Made, make};
use crate::sample::{Field, Recipe, Slot, Steer, Tie, renewed};

/// A plan that needs more steps than this is not tried.
const MAX_STEPS: usize = 20;

#[derive(Clone)]
pub struct Draft {
    /// It ends with the operation.
    pub sequence: Sequence,
    pub fields: Vec<Field>,
    pub arms: usize,
    /// The keys that the sequence has in place of the usual ones.
    pub keys: BTreeMap<ResourceId, Key>,
}

pub struct Builder<'a> {
    graph: &'a Graph<'a>,
    supply: &'a Supply,
    corrections: &'a Corrections,
    keys: BTreeMap<ResourceId, Key>,
    steps: Vec<Step>,
    /// The calls that have a step, each with whether it is the second one.
    built: HashMap<(CallId, bool), Built>,
    /// The calls whose steps are being made.
    open: Vec<CallId>,
}

#[derive(Clone)]
struct Built {
    id: StepId,
    fields: Vec<Field>,
    arms: usize,
}

pub fn part_of(place: Place) -> Option<RequestPart> {
    match place {
        Place::Path => Some(RequestPart::Path),
        Place::Query => Some(RequestPart::Query),
        Place::Body => Some(RequestPart::Body),
        Place::Header | Place::Cookie => None,
    }
}

impl<'a> Builder<'a> {
    pub fn new(graph: &'a Graph<'a>, supply: &'a Supply, corrections: &'a Corrections) -> Self {
        let (keys, steps, built, open) = Default::default();
        Self { graph, supply, corrections, keys, steps, built, open }
    }

    pub fn once(mut self, endpoint: EndpointId, plan: &Plan) -> Option<Draft> {
        self.choose_keys(endpoint, plan);
        let built = self.add_step(endpoint, plan, 0)?;
        Some(self.finish(plan, built))
    }

    /// The operation twice, on the same objects and each time with fresh values of its own. With `renamed_by`, the
    /// second request addresses the object by the value that the first one had in that field.
    pub fn twice(mut self, endpoint: EndpointId, plan: &Plan, renamed_by: Option<&Slot>) -> Option<Draft> {
        self.choose_keys(endpoint, plan);
        let first = self.add_step(endpoint, plan, 0)?;
        if let Some(slot) = renamed_by {
            let resource = self.graph.endpoints[endpoint].resource()?;
            let mut key = self.key(resource, plan)?.clone();
            let new_name = first.fields.iter().find(|field| field.slot == *slot)?.value.clone()?;
            *key.sources.last_mut()? = Source::Constant(new_name);
            self.keys.insert(resource, key);
        }
        let second = self.add_step(endpoint, plan, 1)?;
        Some(self.finish(plan, second))
    }

    fn finish(mut self, plan: &Plan, built: Built) -> Draft {
        self.keys
            .retain(|resource, key| self.supply.usual_key(*resource).is_none_or(|usual| usual.key != *key));
        self.keys.extend(plan.keys.clone().into_iter().filter(|(_, key)| key.is_new()));
        Draft {
            sequence: Sequence { steps: self.steps },
            fields: built.fields,
            arms: built.arms,
            keys: self.keys,
        }
    }

    /// Fixes one key for each resource: the plan's own, or else the one that a call which it uses depends on.
    fn choose_keys(&mut self, endpoint: EndpointId, plan: &Plan) {
        let supply = self.supply;
        self.inherit(&plan.keys);
        for &resource in self.graph.endpoints[endpoint].resources.iter().rev() {
            let Some(key) = self.key(resource, plan).cloned() else { continue };
            if let Some(known) = supply.known_key(resource, &key) {
                self.inherit(&known.context);
            }
            for offer in key.sources.iter().filter_map(Source::offer) {
                self.inherit(&supply.calls[offer.call].plan.keys);
            }
        }
        let tied = plan.ties.values().filter_map(Source::offer).map(|offer| offer.call);
        for call in plan.after.iter().copied().chain(tied) {
            self.inherit(&supply.calls[call].plan.keys);
        }
    }

    fn inherit(&mut self, keys: &BTreeMap<ResourceId, Key>) {
        for (resource, key) in keys.iter().filter(|(_, key)| !key.is_new()) {
            self.keys.entry(*resource).or_insert_with(|| key.clone());
        }
    }

    fn key<'k>(&'k self, resource: ResourceId, plan: &'k Plan) -> Option<&'k Key> {
        let own = plan.keys.get(&resource);
        let usual = self.supply.usual_key(resource).map(|usual| &usual.key);
        let shared = self.keys.get(&resource).or(usual);
        // A call cannot take its key from itself, as a transfer of a repository would for the transferred one.
        let mut offers = shared.iter().flat_map(|key| &key.sources).filter_map(Source::offer);
        let is_circular = offers.any(|offer| self.open.contains(&offer.call));
        if is_circular || own.is_some_and(Key::is_new) { own.or(usual) } else { shared }
    }

    fn add_call(&mut self, id: CallId, is_second: bool) -> Option<Built> {
        if let Some(built) = self.built.get(&(id, is_second)) {
            return Some(built.clone());
        }
        if self.open.contains(&id) {
            return None;
        }
        let call = &self.supply.calls[id];
        self.open.push(id);
        let built = match &call.recording {
            Some(recording) => self.add_recording(call.endpoint, recording),
            None => self.add_step(call.endpoint, &call.plan, 2 * (id as u64 + 1) + u64::from(is_second)),
        };
        self.open.pop();
        self.built.insert((id, is_second), built.clone()?);
        built
    }

    fn add_recording(&mut self, endpoint: EndpointId, recording: &Sequence) -> Option<Built> {
        self.steps.extend(traffic::renumbered(recording, self.steps.len() as u32).steps);
        let step = self.steps.last()?;
        Some(Built { id: step.id, fields: traffic::fields(step, &self.graph.endpoints[endpoint]), arms: 1 })
    }

    /// `variant` tells apart the fresh values of two steps of one operation.
    fn add_step(&mut self, id: EndpointId, plan: &Plan, variant: u64) -> Option<Built> {
        let (description, endpoint) = (self.graph.description, &self.graph.endpoints[id]);
        let nonce = variant << 32 | id as u64;
        let mut ties: BTreeMap<Slot, Tie> = BTreeMap::new();
        for (slot, source) in &plan.ties {
            match source {
                Source::New => drop(ties.insert(slot.clone(), Tie::New)),
                Source::Nothing => drop(ties.insert(slot.clone(), Tie::Nothing)),
                Source::Call(_) | Source::SecondCall(_) | Source::Constant(_) | Source::Sample => {}
            }
        }
        // This shows which slots the request has, and so which suppliers it needs.
        let untied = make(description, endpoint.described, &plan.recipe, &ties).fields;
        let sample = |slot: &Slot| untied.iter().find(|field| field.slot == *slot)?.value.as_ref();

        let mut spanning = Vec::new();
        for &resource in &endpoint.resources {
            let slots = &self.graph.resources[resource].resource.key;
            let key =
                self.key(resource, plan).cloned().unwrap_or_else(|| Key::new(vec![Source::New; slots.len()]));
            for (key_slot, source) in slots.iter().zip(&key.sources) {
                let slot = endpoint.key_slot(key_slot);
                let Some(sample) = sample(&slot) else { continue };
                let tie = self.key_tie(endpoint, source, sample, nonce)?;
                ties.extend(tie.map(|tie| (slot, tie)));
                spanning.extend(key.spans_segments.then_some(key_slot.segment));
            }
        }
        for call in &plan.after {
            self.add_call(*call, false)?;
        }
        for (slot, source) in plan.ties.iter().filter(|(slot, _)| sample(slot).is_some()) {
            if let Some(tie) = self.tie(source)? {
                ties.insert(slot.clone(), tie);
            }
        }

        let recipe = self.with_stated_values(endpoint, &plan.recipe, &untied);
        let Made { mut step, mut fields, arms } = make(description, endpoint.described, &recipe, &ties);
        renew_own_values(&mut step, &mut fields, &ties, nonce);
        for way in spanning
            .into_iter()
            .filter_map(|at| spanfuzz_api::request::way_to_segment(&step.request, at))
            .collect::<Vec<_>>()
        {
            step.request.mark(&way, Mark::Segments);
        }
        step.id = StepId(self.steps.len() as u32);
        let built = Built { id: step.id, fields, arms };
        self.steps.push(traffic::with_login(step, endpoint.described, &self.steps));
        (self.steps.len() <= MAX_STEPS).then_some(built)
    }

    /// The outer `None` means that the plan cannot be built, and the inner one that the slot keeps its sample.
    fn key_tie(
        &mut self,
        endpoint: &Endpoint,
        source: &Source,
        sample: &Value,
        nonce: u64,
    ) -> Option<Option<Tie>> {
        match source {
            Source::New if !endpoint.may_choose_key() => Some(Some(Tie::Same(unused(sample.bare(), nonce)))),
            Source::Call(offer) if self.would_write_to_list_item(endpoint, *offer) => {
                Some(Some(Tie::Same(self.supply.offered(*offer).candidate.value.clone())))
            }
            _ => self.tie(source),
        }
    }

    /// The first item of a list may be another sequence's object. A write takes the value that was seen there instead,
    /// unless it only adds to an item that lives under an object of its own.
    fn would_write_to_list_item(&self, endpoint: &Endpoint, offer: Offer) -> bool {
        let lister = &self.graph.endpoints[self.supply.calls[offer.call].endpoint];
        let is_under_own = lister.resource().is_some_and(|parent| self.supply.has_own_key(parent));
        let only_adds = is_under_own && endpoint.operation.effect == spanfuzz_api::Effect::Add;
        self.supply.offered(offer).candidate.is_listed
            && lister.is_read()
            && !endpoint.is_read()
            && !only_adds
    }

    fn tie(&mut self, source: &Source) -> Option<Option<Tie>> {
        let offer = match source {
            Source::Call(offer) | Source::SecondCall(offer) => *offer,
            Source::Constant(value) => return Some(Some(Tie::Same(value.clone()))),
            Source::New => return Some(Some(Tie::New)),
            Source::Sample | Source::Nothing => return Some(None),
        };
        let built = self.add_call(offer.call, matches!(source, Source::SecondCall(_)))?;
        Some(Some(match &self.supply.offered(offer).candidate.place {
            ValuePlace::Response(hops) => Tie::Answer(Reference { step: built.id, hops: hops.clone() }),
            ValuePlace::Request(part, name) => {
                let is_it =
                    |field: &&Field| part_of(field.slot.place) == Some(*part) && field.slot.name == *name;
                Tie::Same(built.fields.iter().filter(is_it).find_map(Field::scalar)?.clone())
            }
        }))
    }

    /// Gives each field for which the user has listed values one of those.
    fn with_stated_values(&self, endpoint: &Endpoint, recipe: &Recipe, fields: &[Field]) -> Recipe {
        let mut recipe = recipe.clone();
        for field in fields {
            let Some(entry) = self.corrections.field_entry(&endpoint.operation.name, &field.slot.name) else {
                continue;
            };
            let nth = match recipe.steers.get(&field.slot) {
                Some(Steer::Omit) => continue,
                Some(Steer::Nth(nth)) => *nth,
                Some(Steer::Set(_)) | None => 0,
            };
            let values = entry.values();
            recipe
                .steers
                .insert(field.slot.clone(), Steer::Set(entry.hinted(values[nth % values.len()].clone())));
        }
        recipe
    }
}

/// Equal fresh values stay equal within a run, and most creates would have the same `name1`. So each step gets its own.
fn renew_own_values(step: &mut Step, fields: &mut [Field], ties: &BTreeMap<Slot, Tie>, nonce: u64) {
    let is_tied = |node: &Value| ties.values().any(|tie| matches!(tie, Tie::Same(value) if value == node));
    let renew = |tree: &mut Value| {
        tree.clone().walk(|node, place| {
            let Value::Marked(marked) = node else { return Descend::Yes };
            if marked.mark != Mark::Fresh {
                return Descend::Yes;
            }
            // The hint stays between the mark and the value.
            let depth = usize::from(matches!(marked.value, Value::Marked(_))) + 1;
            let way = [place.path, &vec![0; depth]].concat();
            if let Some(value) = tree.edit(&way).filter(|_| !is_tied(node)) {
                *value = renewed(value, nonce);
            }
            Descend::No
        });
    };
    renew(&mut step.request);
    fields.iter_mut().filter_map(|field| field.value.as_mut()).for_each(renew);
}
