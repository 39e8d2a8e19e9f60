//! Turns a plan into a sequence: the steps that supply the operation's inputs, followed by its own request.

use std::collections::{BTreeMap, HashMap};

use spanfuzz_api::shape::unused;
use spanfuzz_api::{Corrections, Place as ValuePlace, RequestPart, ResourceId};
use spanfuzz_ir::{Descend, Mark, Reference, Sequence, Step, StepId, Value};

use super::graph::{Endpoint, EndpointId, Graph};
use super::plan::{CallId, Key, OutputId, Plan, Source};
use super::supply::Supply;
use super::traffic;
use crate::description::Place;
use crate::request::{BuiltRequest, make};
use crate::sample::{BoundValue, Field, Override, Recipe, Slot, renewed};

/// A plan that needs more steps than this is not tried.
const MAX_STEPS: usize = 20;

#[derive(Clone)]
pub struct Draft {
    /// The last step is the operation itself.
    pub sequence: Sequence,
    pub fields: Vec<Field>,
    pub arms: usize,
    /// The keys that the sequence uses instead of the default ones.
    pub keys: BTreeMap<ResourceId, Key>,
}

pub struct Builder<'a> {
    graph: &'a Graph<'a>,
    supply: &'a Supply,
    corrections: &'a Corrections,
    keys: BTreeMap<ResourceId, Key>,
    steps: Vec<Step>,
    /// The calls that already have a step. The flag is set for a second run of the same call.
    built: HashMap<(CallId, bool), Built>,
    /// The calls whose steps are being built, used to detect cycles.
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
        Self {
            graph,
            supply,
            corrections,
            keys: BTreeMap::new(),
            steps: Vec::new(),
            built: HashMap::new(),
            open: Vec::new(),
        }
    }

    pub fn once(mut self, endpoint: EndpointId, plan: &Plan) -> Option<Draft> {
        self.choose_keys(endpoint, plan);
        let built = self.add_step(endpoint, plan, 0)?;
        Some(self.finish(plan, built))
    }

    /// Builds a sequence that calls the operation twice on the same objects, each time with its own fresh values.
    /// With `renamed_by`, the second request addresses the object by the value that the first sent in that field.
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

    fn finish(self, plan: &Plan, built: Built) -> Draft {
        let Self { supply, mut keys, steps, .. } = self;
        keys.retain(|resource, key| supply.default_key(*resource).is_none_or(|default| default.key != *key));
        keys.extend(plan.keys.clone().into_iter().filter(|(_, key)| key.is_new()));
        Draft { sequence: Sequence { steps }, fields: built.fields, arms: built.arms, keys }
    }

    /// Chooses one key for each resource: the plan's own, or else the key required by a call that the plan uses.
    fn choose_keys(&mut self, endpoint: EndpointId, plan: &Plan) {
        let supply = self.supply;
        self.inherit(&plan.keys);
        for &resource in self.graph.endpoints[endpoint].resources.iter().rev() {
            let Some(key) = self.key(resource, plan).cloned() else { continue };
            if let Some(known) = supply.known_key(resource, &key) {
                self.inherit(&known.context);
            }
            for output_id in key.output_ids() {
                self.inherit(&supply.calls[output_id.call].plan.keys);
            }
        }
        let bound = plan.bindings.values().filter_map(Source::output_id).map(|id| id.call);
        for call in plan.after.iter().copied().chain(bound) {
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
        let default = self.supply.default_key(resource).map(|default| &default.key);
        let shared = self.keys.get(&resource).or(default);
        // A call cannot take its key from its own response, as a repository transfer otherwise would.
        let is_circular = shared.is_some_and(|key| key.output_ids().any(|id| self.open.contains(&id.call)));
        if is_circular || own.is_some_and(Key::is_new) { own.or(default) } else { shared }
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

    /// `variant` distinguishes the fresh values of two steps of the same operation.
    fn add_step(&mut self, id: EndpointId, plan: &Plan, variant: u64) -> Option<Built> {
        let (description, endpoint) = (self.graph.description, &self.graph.endpoints[id]);
        let nonce = variant << 32 | id as u64;
        let mut bindings: BTreeMap<Slot, BoundValue> = BTreeMap::new();
        for (slot, source) in &plan.bindings {
            match source {
                Source::New => _ = bindings.insert(slot.clone(), BoundValue::New),
                Source::Nothing => _ = bindings.insert(slot.clone(), BoundValue::Nothing),
                Source::Call(_) | Source::SecondCall(_) | Source::Constant(_) | Source::Sample => {}
            }
        }
        // A first pass without references shows which slots the request has, and so which suppliers it needs.
        let unbound = make(description, endpoint.described, &plan.recipe, &bindings).fields;
        let sample = |slot: &Slot| unbound.iter().find(|field| field.slot == *slot)?.value.as_ref();

        let mut spanning = Vec::new();
        for &resource in &endpoint.resources {
            let slots = &self.graph.resources[resource].resource.key;
            let key =
                self.key(resource, plan).cloned().unwrap_or_else(|| Key::new(vec![Source::New; slots.len()]));
            for (key_slot, source) in slots.iter().zip(&key.sources) {
                let slot = endpoint.key_slot(key_slot);
                let Some(sample) = sample(&slot) else { continue };
                if let Some(bound) = self.key_value(endpoint, source, sample, nonce)? {
                    bindings.insert(slot, bound);
                }
                if key.spans_segments {
                    spanning.push(key_slot.segment);
                }
            }
        }
        for call in &plan.after {
            self.add_call(*call, false)?;
        }
        for (slot, source) in plan.bindings.iter().filter(|(slot, _)| sample(slot).is_some()) {
            if let Some(bound) = self.bound_value(source)? {
                bindings.insert(slot.clone(), bound);
            }
        }

        let recipe = self.with_stated_values(endpoint, &plan.recipe, &unbound);
        let BuiltRequest { mut step, mut fields, arms } =
            make(description, endpoint.described, &recipe, &bindings);
        renew_own_values(&mut step, &mut fields, &bindings, nonce);
        for segment in spanning {
            if let Some(way) = spanfuzz_api::request::tree_path_of_segment(&step.request, segment) {
                step.request.mark(&way, Mark::Segments);
            }
        }
        step.id = StepId(self.steps.len() as u32);
        let built = Built { id: step.id, fields, arms };
        self.steps.push(traffic::with_login(step, endpoint.described, &self.steps));
        (self.steps.len() <= MAX_STEPS).then_some(built)
    }

    /// Resolves one slot of a key. Returns `None` if the plan cannot be built, and `Some(None)` if the slot keeps its
    /// sampled value.
    fn key_value(
        &mut self,
        endpoint: &Endpoint,
        source: &Source,
        sample: &Value,
        nonce: u64,
    ) -> Option<Option<BoundValue>> {
        match source {
            Source::New if !endpoint.may_choose_key() => {
                Some(Some(BoundValue::Same(unused(sample.bare(), nonce))))
            }
            Source::Call(output_id) if self.would_write_to_list_item(endpoint, *output_id) => {
                Some(Some(BoundValue::Same(self.supply.candidate(*output_id).value.clone())))
            }
            _ => self.bound_value(source),
        }
    }

    /// The first item of a live list may belong to another sequence. A write therefore uses the value that was seen
    /// during exploration, unless it only adds to an item under a parent that the sequence created.
    fn would_write_to_list_item(&self, endpoint: &Endpoint, output_id: OutputId) -> bool {
        let lister = &self.graph.endpoints[self.supply.calls[output_id.call].endpoint];
        let is_under_own = lister.resource().is_some_and(|parent| self.supply.has_own_key(parent));
        let only_adds = is_under_own && endpoint.operation.effect == spanfuzz_api::Effect::Create;
        self.supply.candidate(output_id).is_listed && lister.is_read() && !endpoint.is_read() && !only_adds
    }

    fn bound_value(&mut self, source: &Source) -> Option<Option<BoundValue>> {
        let output_id = match source {
            Source::Call(output_id) | Source::SecondCall(output_id) => *output_id,
            Source::Constant(value) => return Some(Some(BoundValue::Same(value.clone()))),
            Source::New => return Some(Some(BoundValue::New)),
            Source::Sample | Source::Nothing => return Some(None),
        };
        let built = self.add_call(output_id.call, matches!(source, Source::SecondCall(_)))?;
        Some(Some(match &self.supply.candidate(output_id).place {
            ValuePlace::Response(hops) => {
                BoundValue::Response(Reference { step: built.id, hops: hops.clone() })
            }
            ValuePlace::Request(part, name) => {
                let is_it =
                    |field: &&Field| part_of(field.slot.place) == Some(*part) && field.slot.name == *name;
                BoundValue::Same(built.fields.iter().filter(is_it).find_map(Field::scalar)?.clone())
            }
        }))
    }

    /// Overrides each field for which the user has configured values with one of those values.
    fn with_stated_values(&self, endpoint: &Endpoint, recipe: &Recipe, fields: &[Field]) -> Recipe {
        let mut recipe = recipe.clone();
        for field in fields {
            let Some(entry) = self.corrections.field_entry(&endpoint.operation.name, &field.slot.name) else {
                continue;
            };
            let nth = match recipe.overrides.get(&field.slot) {
                Some(Override::Omit) => continue,
                Some(Override::Nth(nth)) => *nth,
                Some(Override::Set(_)) | None => 0,
            };
            let values = entry.values();
            let value = entry.hinted(values[nth % values.len()].clone());
            recipe.overrides.insert(field.slot.clone(), Override::Set(value));
        }
        recipe
    }
}

/// Makes the step's fresh values distinct from those of other steps. Equal fresh values stay equal within a run, so
/// most creates would otherwise share a name such as `name1`.
fn renew_own_values(
    step: &mut Step,
    fields: &mut [Field],
    bindings: &BTreeMap<Slot, BoundValue>,
    nonce: u64,
) {
    let is_bound = |node: &Value| {
        bindings.values().any(|bound| matches!(bound, BoundValue::Same(value) if value == node))
    };
    let renew = |tree: &mut Value| {
        tree.clone().walk(|node, place| {
            let Value::Marked(marked) = node else { return Descend::Yes };
            if marked.mark != Mark::Fresh {
                return Descend::Yes;
            }
            // Keep any hint between the fresh mark and the value.
            let depth = usize::from(matches!(marked.value, Value::Marked(_))) + 1;
            let way = [place.path, &vec![0; depth]].concat();
            if !is_bound(node)
                && let Some(value) = tree.edit(&way)
            {
                *value = renewed(value, nonce);
            }
            Descend::No
        });
    };
    renew(&mut step.request);
    for value in fields.iter_mut().filter_map(|field| field.value.as_mut()) {
        renew(value);
    }
}
