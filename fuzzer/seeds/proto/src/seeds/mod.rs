//! Generates seeds from a schema alone. Each method is called after the calls that create what it needs.
//!
//! A schema does not say which fields a service requires, or which it rejects in combination. So each method is
//! called once with all of its fields, and once with as few as possible.

mod api;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};

use prost_reflect::{FieldDescriptor, Kind};
use spanfuzz_api::Effect;
use spanfuzz_ir::{Hop, Mark, Reference, Sequence, Step, StepId, Value};
use spanfuzz_protobuf::Method;
use spanfuzz_protobuf::message::{BASE64, WellKnown};

use self::api::{Api, Referent};
use crate::sample::{FieldChoice, Fill, Sampler, scalar};

/// Every method gets one seed. More are added until there are this many.
const MAX_SEEDS: usize = 1000;

/// No more prerequisite steps are added to a sequence of this length.
const MAX_STEPS: usize = 12;

/// The limits on the levels of messages, and on the fields, that are filled in a request.
const LEVELS: usize = 3;
const FIELDS: usize = 128;

/// At most this many arms of a `oneof` get their own seeds.
const MAX_ARMS: usize = 8;

/// One way to call a method.
#[derive(Clone, Copy)]
struct Style {
    fill: Fill,
    /// Which arm of each `oneof` is filled.
    arm: usize,
    /// How prerequisite steps are filled.
    prerequisite_fill: Fill,
    /// Whether objects are looked up instead of created, since a service may not allow creating them.
    looks_up: bool,
}

const FULL: Style = Style { fill: Fill::Full, arm: 0, prerequisite_fill: Fill::Full, looks_up: false };
const MINIMAL: Style = Style { fill: Fill::Minimal, prerequisite_fill: Fill::Minimal, ..FULL };

pub fn seeds(methods: &[Method]) -> Vec<Sequence> {
    let api = Api::new(methods);
    let each = |style| (0..methods.len()).map(move |call| (vec![call], style));
    let other_arms = methods.iter().enumerate().flat_map(|(call, method)| {
        (1..arms(method).min(MAX_ARMS)).map(move |arm| (vec![call], Style { arm, ..FULL }))
    });
    let plans = (each(FULL).chain(each(MINIMAL)))
        .chain(life_cycles(&api).flat_map(|calls| [(calls.clone(), FULL), (calls, MINIMAL)]))
        .chain(other_arms)
        .chain(each(Style { fill: Fill::Minimal, ..FULL }))
        .chain(each(Style { looks_up: true, ..FULL }));
    let mut seeds = Vec::new();
    let mut seen = HashSet::new();
    for (calls, style) in plans {
        if seeds.len() == MAX_SEEDS.max(methods.len()) {
            break;
        }
        let mut plan = Plan { api: &api, style, steps: Vec::new(), pending: Vec::new() };
        for call in calls {
            plan.step_of(call);
        }
        let seed = Sequence { steps: plan.steps.into_iter().map(|(_, step)| step).collect() };
        if (!style.looks_up || seed.steps.len() > 1) && seen.insert(seed.clone()) {
            seeds.push(seed);
        }
    }
    seeds
}

/// Returns the number of arms of the largest `oneof` among a method's types.
fn arms(method: &Method) -> usize {
    let messages =
        method.descriptor().parent_pool().all_messages().filter(|message| WellKnown::of(message).is_none());
    messages.filter_map(|message| message.oneofs().map(|oneof| oneof.fields().len()).max()).max().unwrap_or(0)
}

/// Returns, for each subject of each service, its calls in the order of an object's life cycle.
fn life_cycles(api: &Api) -> impl Iterator<Item = Vec<usize>> {
    let mut life_cycles: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (position, call) in api.calls.iter().enumerate() {
        life_cycles.entry((call.service(), &call.subject)).or_default().push(position);
    }
    life_cycles.into_values().flat_map(|mut calls| {
        // An object's children are removed before the object itself.
        calls.sort_by_key(|&call| {
            let (effect, nouns) = (api.calls[call].effect, api.calls[call].nouns.len() as isize);
            (api.calls[call].stage(), if effect == Effect::Delete { -nouns } else { nouns })
        });
        calls.chunks(MAX_STEPS).map(<[usize]>::to_vec).collect::<Vec<_>>()
    })
}

/// A sequence that is being built. Calls are identified by their indices in the API.
struct Plan<'a> {
    api: &'a Api<'a>,
    style: Style,
    steps: Vec<(usize, Step)>,
    /// The calls whose requests are being built.
    pending: Vec<usize>,
}

impl Plan<'_> {
    /// Returns the step for a call. If there is none yet, it is added after its prerequisites.
    fn step_of(&mut self, position: usize) -> Option<StepId> {
        if let Some((_, step)) = self.steps.iter().find(|(call, _)| *call == position) {
            return Some(step.id);
        }
        let is_full = !self.pending.is_empty() && self.steps.len() + self.pending.len() >= MAX_STEPS;
        if is_full || self.pending.contains(&position) {
            return None;
        }
        let Style { fill, arm, prerequisite_fill, looks_up } = self.style;
        let (fill, arm) = if self.pending.is_empty() { (fill, arm) } else { (prerequisite_fill, 0) };
        self.pending.push(position);
        let call = &self.api.calls[position];
        if call.effect != Effect::Create && !looks_up {
            let is_creator =
                |other: &api::Call| other.effect == Effect::Create && other.subject == call.subject;
            let creator =
                self.api.calls.iter().position(|other| is_creator(other) && other.nouns == call.nouns);
            if let Some(creator) = creator.or(self.creator(&call.subject)) {
                self.step_of(creator);
            }
        }
        let descriptor = call.method.descriptor();
        let choose = &mut |field: &FieldDescriptor| self.choose(field, position, fill);
        let mut body =
            Sampler { fill, arm, levels: LEVELS, budget: FIELDS, choose }.message(&descriptor.input());
        if descriptor.is_client_streaming() {
            body = Value::list(vec![body; if fill == Fill::Full { 2 } else { 1 }]);
        }
        self.pending.pop();
        let id = StepId(self.steps.len() as u32);
        self.steps.push((position, crate::step(call.method, id, &Value::Null, body)));
        Some(id)
    }

    /// Returns the call that creates an object, as opposed to one that adds something to it.
    fn creator(&self, noun: &str) -> Option<usize> {
        let calls = self.api.calls.iter().enumerate();
        let creators = calls.filter(|(_, call)| call.effect == Effect::Create && call.subject == noun);
        creators.min_by_key(|(_, call)| call.nouns.len()).map(|(position, _)| position)
    }

    /// Links a field to the call that creates or returns the object that it refers to.
    fn choose(&mut self, field: &FieldDescriptor, position: usize, fill: Fill) -> FieldChoice {
        let api = self.api;
        let kind = field.kind();
        let Some(referent) = api.referent(field, &api.calls[position]) else { return FieldChoice::Any };
        let creator = self.creator(&referent.noun);
        // If the create call takes this identifier, the client chooses it.
        let client_chosen = match creator {
            Some(creator) if !referent.is_state() => referent.best_match(&api.calls[creator].inputs, &kind),
            _ => None,
        };
        let guess = name_for(client_chosen.map_or(&referent, |place| &place.referent), field);
        // In a minimal request, the engine finds out by trial which values must be unique.
        let guess = if client_chosen.is_some() && self.style.prerequisite_fill == Fill::Full {
            guess.marked(Mark::Fresh)
        } else {
            guess
        };
        let in_field = |value| if kind == Kind::Bytes { Value::encoded(BASE64, value, None) } else { value };

        if creator == Some(position) {
            let is_assigned = referent.word() == Some("id")
                && referent.best_match(&api.calls[position].outputs, &kind).is_some();
            let is_left_out = referent.is_state() || (is_assigned && fill == Fill::Minimal);
            return if is_left_out { FieldChoice::Absent } else { FieldChoice::Value(in_field(guess)) };
        }
        // An identifier that no create call takes or returns may come from another call, such as a list.
        let (creator, client_chosen) =
            if self.style.looks_up { (None, None) } else { (creator, client_chosen) };
        let outputs = |call: usize| Some((call, referent.best_match(&api.calls[call].outputs, &kind)?));
        let can_supply = |&call: &usize| {
            let other = &api.calls[call];
            let is_allowed = if self.style.looks_up {
                other.effect == Effect::Read
            } else {
                other.effect != Effect::Delete && api.calls[position].may_take_from(&referent, other)
            };
            is_allowed && referent.best_match(&other.inputs, &kind).is_none()
        };
        let supplier = || {
            (0..api.calls.len())
                .filter(can_supply)
                .filter_map(outputs)
                .min_by_key(|&(call, _)| (api.calls[call].subject != referent.noun, api.calls[call].stage()))
        };
        let mut source = creator.and_then(outputs);
        if source.is_none() && client_chosen.is_none() {
            source = supplier();
        }
        let step =
            source.map(|(call, _)| call).or(client_chosen.and(creator)).and_then(|call| self.step_of(call));
        match (step, source) {
            (Some(step), Some((_, place))) => {
                let mut hops = place.hops.clone();
                if place.kind == Kind::Bytes {
                    hops.push(Hop::Decode(BASE64));
                }
                FieldChoice::Value(in_field(guess.marked(Mark::Reference(Reference { step, hops }))))
            }
            _ if referent.is_state() || matches!(kind, Kind::Message(_)) => FieldChoice::Any,
            _ => FieldChoice::Value(in_field(guess)),
        }
    }
}

/// Returns the same value for the same referent in every call.
fn name_for(referent: &Referent, field: &FieldDescriptor) -> Value {
    let is_uuid = ["uuid", "guid"].iter().any(|word| field.name().ends_with(word));
    match field.kind() {
        Kind::String | Kind::Bytes if is_uuid || referent.is_state() => scalar(&Kind::String, field.name()),
        // A key belongs to the whole store, whichever message contains it.
        Kind::String | Kind::Bytes if referent.word() == Some("key") => Value::text("key1"),
        Kind::String | Kind::Bytes => {
            Value::text(format!("{}{}1", referent.noun, referent.word().unwrap_or_default()))
        }
        Kind::Message(message) => {
            Sampler { fill: Fill::Full, arm: 0, levels: 1, budget: FIELDS, choose: &mut |_| FieldChoice::Any }
                .message(&message)
        }
        _ => Value::Integer(1),
    }
}
