//! Seeds from a schema alone: each method after the calls that make what it needs.
//!
//! Nothing says which fields a service insists on and which it refuses together, so a method is called both with
//! all of them and with the least.

mod api;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};

use prost_reflect::{FieldDescriptor, Kind};
use spanfuzz_api::Effect;
use spanfuzz_ir::{Hop, Mark, Reference, Sequence, Step, StepId, Value};

use self::api::{Api, Referent};
use crate::sample::{Fill, Sampler, Tie, scalar};
use spanfuzz_protobuf::Method;
use spanfuzz_protobuf::message::{BASE64, Known};

/// Every method has a seed. Further ones are added until there are this many.
const MAX_SEEDS: usize = 1000;

/// A sequence this long gets no more steps for what its others need.
const MAX_STEPS: usize = 12;

/// How many levels of messages, and how many fields, a request fills.
const LEVELS: usize = 3;
const FIELDS: usize = 128;

/// Of a union, this many arms have seeds of their own.
const MAX_ARMS: usize = 8;

/// One way to call a method.
#[derive(Clone, Copy)]
struct Style {
    fill: Fill,
    /// Which arm of each union is filled.
    arm: usize,
    /// How the steps are filled that are there only because others need them.
    needed: Fill,
    /// Whether objects are looked up rather than made, since a service may not let us make them.
    looks_up: bool,
}

const FULL: Style = Style { fill: Fill::Full, arm: 0, needed: Fill::Full, looks_up: false };
const LEAST: Style = Style { fill: Fill::Least, needed: Fill::Least, ..FULL };

pub fn seeds(methods: &[Method]) -> Vec<Sequence> {
    let api = Api::new(methods);
    let each = |style| (0..methods.len()).map(move |call| (vec![call], style));
    let other_arms = methods.iter().enumerate().flat_map(|(call, method)| {
        (1..arms(method).min(MAX_ARMS)).map(move |arm| (vec![call], Style { arm, ..FULL }))
    });
    let plans = (each(FULL).chain(each(LEAST)))
        .chain(tours(&api).flat_map(|calls| [(calls.clone(), FULL), (calls, LEAST)]))
        .chain(other_arms)
        .chain(each(Style { fill: Fill::Least, ..FULL }))
        .chain(each(Style { looks_up: true, ..FULL }));
    let sequences = plans.filter_map(|(calls, style)| {
        let mut plan = Plan { api: &api, style, steps: Vec::new(), pending: Vec::new() };
        calls.into_iter().for_each(|call| _ = plan.step_of(call));
        let steps: Vec<Step> = plan.steps.into_iter().map(|(_, step)| step).collect();
        (!style.looks_up || steps.len() > 1).then_some(Sequence { steps })
    });
    let mut seen = HashSet::new();
    sequences.filter(|sequence| seen.insert(sequence.clone())).take(MAX_SEEDS.max(methods.len())).collect()
}

/// How many arms the widest union among a method's types has.
fn arms(method: &Method) -> usize {
    let messages =
        method.descriptor().parent_pool().all_messages().filter(|message| Known::of(message).is_none());
    messages.filter_map(|message| message.oneofs().map(|oneof| oneof.fields().len()).max()).max().unwrap_or(0)
}

/// For each subject of each service, its calls in the order of an object's life.
fn tours(api: &Api) -> impl Iterator<Item = Vec<usize>> {
    let mut tours: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (position, call) in api.calls.iter().enumerate() {
        tours.entry((call.service(), &call.subject)).or_default().push(position);
    }
    tours.into_values().flat_map(|mut calls| {
        // What is added to an object goes before the object does.
        calls.sort_by_key(|&call| {
            let (effect, nouns) = (api.calls[call].effect, api.calls[call].nouns.len() as isize);
            (api.calls[call].stage(), if effect == Effect::Remove { -nouns } else { nouns })
        });
        calls.chunks(MAX_STEPS).map(<[usize]>::to_vec).collect::<Vec<_>>()
    })
}

/// One sequence in the making. Calls go by their positions in the API.
struct Plan<'a> {
    api: &'a Api<'a>,
    style: Style,
    steps: Vec<(usize, Step)>,
    /// The calls whose requests are being made.
    pending: Vec<usize>,
}

impl Plan<'_> {
    /// The step that makes a call. If there is none yet, it is added after those that it needs.
    fn step_of(&mut self, position: usize) -> Option<StepId> {
        if let Some((_, step)) = self.steps.iter().find(|(call, _)| *call == position) {
            return Some(step.id);
        }
        let is_crowded = !self.pending.is_empty() && self.steps.len() + self.pending.len() >= MAX_STEPS;
        if is_crowded || self.pending.contains(&position) {
            return None;
        }
        let Style { fill, arm, needed, looks_up } = self.style;
        let (fill, arm) = if self.pending.is_empty() { (fill, arm) } else { (needed, 0) };
        self.pending.push(position);
        let call = &self.api.calls[position];
        if call.effect != Effect::Add && !looks_up {
            let is_maker = |other: &api::Call| other.effect == Effect::Add && other.subject == call.subject;
            let maker = self.api.calls.iter().position(|other| is_maker(other) && other.nouns == call.nouns);
            maker.or(self.maker(&call.subject)).and_then(|maker| self.step_of(maker));
        }
        let descriptor = call.method.descriptor();
        let tie = &mut |field: &FieldDescriptor| self.tie(field, position, fill);
        let mut body = Sampler { fill, arm, levels: LEVELS, room: FIELDS, tie }.message(&descriptor.input());
        if descriptor.is_client_streaming() {
            body = Value::list(vec![body; if fill == Fill::Full { 2 } else { 1 }]);
        }
        self.pending.pop();
        let id = StepId(self.steps.len() as u32);
        self.steps.push((position, crate::step(call.method, id, &Value::Null, body)));
        Some(id)
    }

    /// The call that makes a thing, rather than adds to one.
    fn maker(&self, noun: &str) -> Option<usize> {
        let calls = self.api.calls.iter().enumerate();
        let makers = calls.filter(|(_, call)| call.effect == Effect::Add && call.subject == noun);
        makers.min_by_key(|(_, call)| call.nouns.len()).map(|(position, _)| position)
    }

    /// Ties a field to the call that makes or tells what it names.
    fn tie(&mut self, field: &FieldDescriptor, position: usize, fill: Fill) -> Tie {
        let (api, kind) = (self.api, field.kind());
        let Some(referent) = api.referent(field, &api.calls[position]) else { return Tie::Any };
        let maker = self.maker(&referent.noun);
        // Where the maker is given this name, the client chooses it.
        let taken = maker.and_then(|maker| referent.among(&api.calls[maker].takes, &kind));
        let taken = taken.filter(|_| !referent.is_state());
        let guess = name_for(taken.map_or(&referent, |place| &place.referent), field);
        // With the least, the engine finds by trial what must be unique.
        let guess = if taken.is_some() && self.style.needed == Fill::Full {
            guess.marked(Mark::Fresh)
        } else {
            guess
        };
        let in_field = |value| if kind == Kind::Bytes { Value::encoded(BASE64, value, None) } else { value };

        if maker == Some(position) {
            let is_assigned =
                referent.word() == Some("id") && referent.among(&api.calls[position].gives, &kind).is_some();
            let is_left_out = referent.is_state() || (is_assigned && fill == Fill::Least);
            return if is_left_out { Tie::Absent } else { Tie::To(in_field(guess)) };
        }
        // A name that no maker gives or takes may be told by another call, such as a list.
        let (maker, taken) = if self.style.looks_up { (None, None) } else { (maker, taken) };
        let gives = |call: usize| Some((call, referent.among(&api.calls[call].gives, &kind)?));
        let tells = |&call: &usize| {
            let other = &api.calls[call];
            let may = if self.style.looks_up {
                other.effect == Effect::Read
            } else {
                other.effect != Effect::Remove && api.calls[position].may_learn(&referent, other)
            };
            may && referent.among(&other.takes, &kind).is_none()
        };
        let teller = || {
            (0..api.calls.len())
                .filter(tells)
                .filter_map(gives)
                .min_by_key(|&(call, _)| (api.calls[call].subject != referent.noun, api.calls[call].stage()))
        };
        let source = maker.and_then(gives).or_else(|| taken.is_none().then(teller).flatten());
        let step = source.map(|(call, _)| call).or(taken.and(maker)).and_then(|call| self.step_of(call));
        match (step, source) {
            (Some(step), Some((_, place))) => {
                let content = (place.kind == Kind::Bytes).then_some(Hop::Decode(BASE64));
                let hops = place.hops.iter().cloned().chain(content).collect();
                Tie::To(in_field(guess.marked(Mark::Reference(Reference { step, hops }))))
            }
            _ if referent.is_state() || matches!(kind, Kind::Message(_)) => Tie::Any,
            _ => Tie::To(in_field(guess)),
        }
    }
}

/// The same value for the same referent, in every call.
fn name_for(referent: &Referent, field: &FieldDescriptor) -> Value {
    let is_uuid = ["uuid", "guid"].iter().any(|word| field.name().ends_with(word));
    match field.kind() {
        Kind::String | Kind::Bytes if is_uuid || referent.is_state() => scalar(&Kind::String, field.name()),
        // A key belongs to a store, whichever message holds it.
        Kind::String | Kind::Bytes if referent.word() == Some("key") => Value::text("key1"),
        Kind::String | Kind::Bytes => {
            Value::text(format!("{}{}1", referent.noun, referent.word().unwrap_or_default()))
        }
        Kind::Message(message) => {
            Sampler { fill: Fill::Full, arm: 0, levels: 1, room: FIELDS, tie: &mut |_| Tie::Any }
                .message(&message)
        }
        _ => Value::Integer(1),
    }
}
