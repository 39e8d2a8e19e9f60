//! `refused-write`: a create or an update is refused, and what it sent can be read back all the same.

use memchr::memmem;
use spanfuzz_api::request::way_to_segment;
use spanfuzz_ir::{Descend, Mark, Sequence, Step, Text, Value};
use spanfuzz_observation::Severity;

use crate::rest::evidence::{Leaf, landed, leaves};
use crate::rest::probe::{changed, fields, with};
use crate::rest::{self, ProbeBuilder, RestCall, SeedStep, Violation, creator, own_object};
use crate::{Activation, Oracle, Run, Symptom};

const WRITES: [&str; 3] = ["POST", "PUT", "PATCH"];

/// A shorter value may be in any answer by chance.
const SHORTEST_UNIQUE: usize = 5;

/// How many ways there are to spoil a value.
const SPOILERS: usize = 4;

pub struct RefusedWrite;

impl Oracle for RefusedWrite {
    fn name(&self) -> &'static str {
        "refused-write"
    }

    fn examine(&self, run: &Run) -> Vec<Symptom> {
        rest::violations(run, self.name(), find)
    }

    fn activation(&self) -> Activation {
        Activation::OnRequest
    }

    fn probes(&self, step: &SeedStep) -> Vec<Sequence> {
        probes(step)
    }
}

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let write = &calls[at];
    // After a time-out, the work may go on. A declined payment is rightly kept on record.
    let is_refused = (400..500).contains(&write.status()) && ![402, 408, 499].contains(&write.status());
    if !is_refused || !write.is_intact || !WRITES.contains(&write.route.method) {
        return None;
    }
    // Elsewhere, as in an audit log, a refused request may rightly be seen.
    let is_read_back = |read: &RestCall| {
        let is_above = write.path.starts_with(&read.path) && read.path.len() + 1 >= write.path.len();
        let is_made = read.route.object() == Some(write.path.len()) && read.path.starts_with(&write.path);
        read.did(&["GET"]) && (is_above || is_made) && read.has_scope_of(write)
    };
    let (witness, leaf) =
        (at + 1..calls.len()).filter(|&read| is_read_back(&calls[read])).find_map(|read| {
            Some((read, unique_value(calls, at, read).or_else(|| new_value(calls, at, read))?))
        })?;
    let place = write.route.resource(write.path.len());
    let (read, value) = (&calls[witness], leaf.shown());
    let message =
        format!("a refused write to {place} took effect\n{write} sent {value}, and {read} reads it back");
    Some(Violation { culprit: at, witness, severity: Severity::Medium, place, message })
}

/// A value that is new in each run and that only the write has sent. Whatever else goes on, it came from there.
fn unique_value(calls: &[RestCall], at: usize, read: usize) -> Option<Leaf> {
    let RestCall { exchange, .. } = &calls[at];
    let mut fresh = Vec::new();
    exchange.step.request.walk(|node, place| {
        if !matches!(node, Value::Marked(marked) if marked.mark == Mark::Fresh) {
            return Descend::Yes;
        }
        let live = place.key.zip(exchange.bound.at(place.path));
        fresh.extend(live.map(|(key, value)| (key.clone(), value.clone())));
        Descend::No
    });
    let holds = |bytes: &[u8], value: &Text| memmem::find(bytes, value).is_some();
    leaves(&Value::map(fresh)).into_iter().find(|leaf| {
        let is_sent_by = |other: usize| {
            let request = &calls[other].exchange.request;
            let is_in_body = request.body.as_ref().is_some_and(|body| holds(body, &leaf.value));
            is_in_body || holds(&request.target, &leaf.value) || calls[other].mentions(&leaf.value)
        };
        // The end of a long list is cut off, and the rest cannot be decoded.
        let is_answered = || calls[read].answered().is_empty() || calls[read].answered().contains(leaf);
        leaf.value.len() >= SHORTEST_UNIQUE
            && holds(calls[read].body(), &leaf.value)
            && is_answered()
            && !(0..=read).filter(|&other| other != at).any(is_sent_by)
    })
}

/// A value that an object of the run's own lacked just before the write.
fn new_value(calls: &[RestCall], at: usize, read: usize) -> Option<Leaf> {
    let before = calls[..at].iter().rposition(|earlier| earlier.repeats(&calls[read]))?;
    own_object(calls, read)?;
    if calls[before..read].iter().any(RestCall::may_have_written) {
        return None;
    }
    // An earlier write of the same value may only now have become visible.
    let is_late = |leaf: &Leaf| {
        let is_cause = |other: usize| other != at && calls[other].sent().contains(leaf);
        (0..read).any(is_cause)
    };
    let leaf = landed(&calls[at], &calls[before], &calls[read]).filter(|_| calls[before].did(&["GET"]));
    leaf.filter(|leaf| !is_late(leaf)).cloned()
}

/// The write with one field spoiled and others changed, between two reads. A service that stores field by field,
/// or checks too late, has then kept a change.
fn probes(seed_step: &SeedStep) -> Vec<Sequence> {
    let mut builder = seed_step.builder();
    if !seed_step.call().did(&WRITES) {
        return Vec::new();
    }
    let (write, mut fields) = (seed_step.step().clone(), fields(seed_step.step()));
    let pair = by_name(seed_step, &mut builder, &mut fields).or_else(|| Some((write, builder.read_back()?)));
    let Some((write, read)) = &pair else { return Vec::new() };
    let spoiled = |way: &[u32], number: usize| spoilers(write.request.at(way)?).into_iter().nth(number);

    let mut variants: Vec<Step> = Vec::new();
    for number in 0..SPOILERS {
        for way in &fields {
            variants.extend(spoiled(way, number).map(|value| with(changed(write, &fields), way, value)));
        }
    }
    // A changed value may itself be refused, before anything is stored. So each is also tried alone.
    for distance in 1..fields.len() {
        for (at, way) in fields.iter().enumerate() {
            let other = std::slice::from_ref(&fields[(at + distance) % fields.len()]);
            variants.extend(spoiled(way, 0).map(|value| with(changed(write, other), way, value)));
        }
    }
    // Sent a second time, a write may be refused as a duplicate, or as out of date.
    let repeats =
        fields.chunks(1).map(|one| vec![write.clone(), read.clone(), changed(write, one), read.clone()]);
    let singles = variants.into_iter().map(|variant| vec![read.clone(), variant, read.clone()]);
    repeats.chain(singles).map(|steps| builder.clone().then(steps)).collect()
}

/// Where the client names what it creates, a create under a new name, and a read of that name. A list may be too
/// long to show it. The name is taken out of the `fields`.
fn by_name(
    seed_step: &SeedStep,
    builder: &mut ProbeBuilder,
    fields: &mut Vec<Vec<u32>>,
) -> Option<(Step, Step)> {
    let (calls, create, at) = (seed_step.calls, seed_step.call(), seed_step.call().path.len());
    let is_on_it = |&later: &usize| {
        calls[later].route.is_parameter(at) && creator(calls, later, at) == Some(seed_step.at)
    };
    let name = &calls[(seed_step.at + 1..calls.len()).find(is_on_it)?].path[at];
    let holds = |way: &Vec<u32>| {
        create.exchange.bound.at(way).is_some_and(|it| matches!(it, Value::Text(text) if text == name))
    };
    let field = fields.iter().position(holds)?;
    let mut reads = seed_step.examples(|route| {
        route.method == "GET" && route.object() == Some(at) && route.parts.starts_with(&create.route.parts)
    });
    let read = builder.adopt(reads.next()?)?;
    let segment = way_to_segment(&read.request, at)?;
    let way = fields.remove(field);
    let write = changed(seed_step.step(), std::slice::from_ref(&way));
    let name = write.request.at(&way)?.clone();
    Some((write, with(read, &segment, name)))
}

/// Values that are likely refused, the likeliest to get past a parser first.
fn spoilers(value: &Value) -> [Value; SPOILERS] {
    match value.bare() {
        Value::Integer(_) | Value::Number(_) => {
            [Value::Integer(-1), Value::Integer(i32::MAX.into()), Value::Integer(0), Value::text("?")]
        }
        _ => [Value::text(""), Value::text("? ".repeat(600)), Value::Null, Value::Integer(-1)],
    }
}
