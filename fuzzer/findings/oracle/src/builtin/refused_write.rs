//! `refused-write`: a create or an update is rejected, but a value that it sent can be read back.

use memchr::memmem;
use spanfuzz_api::request::tree_path_of_segment;
use spanfuzz_ir::{Descend, Mark, Sequence, StatusClass, Step, Text, Value};
use spanfuzz_observation::Severity;

use crate::Activation;
use crate::rest::evidence::applied_value;
use crate::rest::probe::{fields, with_changed_fields, with_value};
use crate::rest::{Checker, Leaf, ProbeBuilder, RestCall, SeedStep, Violation, creator, leaves, own_object};

const WRITES: [&str; 3] = ["POST", "PUT", "PATCH"];

/// A shorter value may appear in a response by chance.
const MIN_UNIQUE_BYTES: usize = 5;

/// How many invalid values are tried for each field.
const INVALID_VALUES: usize = 4;

pub const CHECKER: Checker =
    Checker { name: "refused-write", activation: Activation::OnRequest, find, probes };

fn find(calls: &[RestCall], at: usize) -> Option<Violation> {
    let write = &calls[at];
    // After a timeout the work may continue, and a declined payment (402) is rightly kept on record.
    let is_rejected =
        StatusClass::Rejection.contains(write.status()) && ![402, 408, 499].contains(&write.status());
    if !is_rejected || !write.is_intact || !WRITES.contains(&write.route.method) {
        return None;
    }
    // Only nearby paths count. Elsewhere, such as in an audit log, a rejected request may rightly be visible.
    let is_read_back = |read: &RestCall| {
        let is_above = write.path.starts_with(&read.path) && read.path.len() + 1 >= write.path.len();
        let is_created = read.route.object() == Some(write.path.len()) && read.path.starts_with(&write.path);
        read.succeeded_with(&["GET"]) && (is_above || is_created) && read.has_same_scope(write)
    };
    let (witness, leaf) =
        (at + 1..calls.len()).filter(|&read| is_read_back(&calls[read])).find_map(|read| {
            Some((read, unique_value(calls, at, read).or_else(|| new_value(calls, at, read))?))
        })?;
    let place = write.route.resource(write.path.len());
    let (read, value) = (&calls[witness], leaf.describe());
    let message =
        format!("a refused write to {place} took effect\n{write} sent {value}, and {read} reads it back");
    Some(Violation { culprit: at, witness, severity: Severity::Medium, place, message })
}

/// Returns a fresh value that only the write sent and that the read returned. It cannot have come from anywhere else.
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
        // A long list is truncated and then cannot be decoded, so only its bytes are searched.
        let is_returned = || calls[read].received().is_empty() || calls[read].received().contains(leaf);
        leaf.value.len() >= MIN_UNIQUE_BYTES
            && holds(calls[read].body(), &leaf.value)
            && is_returned()
            && !(0..=read).filter(|&other| other != at).any(is_sent_by)
    })
}

/// Returns a value of the write that the read returned, and that the run's own object lacked just before the write.
fn new_value(calls: &[RestCall], at: usize, read: usize) -> Option<Leaf> {
    let before = calls[..at].iter().rposition(|earlier| earlier.repeats(&calls[read]))?;
    own_object(calls, read)?;
    if !calls[before].succeeded_with(&["GET"]) || calls[before..read].iter().any(RestCall::may_have_written) {
        return None;
    }
    // An earlier write of the same value may only now have become visible.
    let is_late = |leaf: &Leaf| (0..read).any(|other| other != at && calls[other].sent().contains(leaf));
    applied_value(&calls[at], &calls[before], &calls[read]).filter(|leaf| !is_late(leaf)).cloned()
}

struct WriteAndRead {
    write: Step,
    read: Step,
}

/// Each probe sends the write between two reads, with one field invalid and other fields changed. A service that
/// stores field by field, or validates too late, then keeps one of the changes.
fn probes(seed_step: &SeedStep) -> Option<Vec<Sequence>> {
    let mut builder = seed_step.builder();
    if !seed_step.call().succeeded_with(&WRITES) {
        return None;
    }
    let mut fields = fields(seed_step.step());
    let WriteAndRead { write, read } = &match create_and_read_by_name(seed_step, &mut builder, &mut fields) {
        Some(pair) => pair,
        None => WriteAndRead { write: seed_step.step().clone(), read: builder.read_back()? },
    };
    // Returns the write with the `changed` fields changed, and one of the invalid values in `field`.
    let variant = |changed: &[Vec<u32>], field: &[u32], number: usize| {
        let invalid = invalid_values(write.request.at(field)?).into_iter().nth(number)?;
        Some(with_value(with_changed_fields(write, changed), field, invalid))
    };
    let mut variants: Vec<Step> = Vec::new();
    for number in 0..INVALID_VALUES {
        variants.extend(fields.iter().filter_map(|field| variant(&fields, field, number)));
    }
    // A changed value may itself be rejected before anything is stored, so each change is also tried on its own.
    for distance in 1..fields.len() {
        for (at, field) in fields.iter().enumerate() {
            let other = std::slice::from_ref(&fields[(at + distance) % fields.len()]);
            variants.extend(variant(other, field, 0));
        }
    }
    // A write that is sent a second time may be rejected as a duplicate or as out of date.
    let repeats = fields
        .chunks(1)
        .map(|one| vec![write.clone(), read.clone(), with_changed_fields(write, one), read.clone()]);
    let singles = variants.into_iter().map(|variant| vec![read.clone(), variant, read.clone()]);
    Some(repeats.chain(singles).map(|steps| builder.clone().finish(steps)).collect())
}

/// If the client names what it creates, returns a create with a new name and a read of that name, because a list may
/// be too long to show the object. The name is removed from `fields`.
fn create_and_read_by_name(
    seed_step: &SeedStep,
    builder: &mut ProbeBuilder,
    fields: &mut Vec<Vec<u32>>,
) -> Option<WriteAndRead> {
    let (calls, create, at) = (seed_step.calls, seed_step.call(), seed_step.call().path.len());
    let addresses_it = |&later: &usize| {
        calls[later].route.is_parameter(at) && creator(calls, later, at) == Some(seed_step.at)
    };
    let name = &calls[(seed_step.at + 1..calls.len()).find(addresses_it)?].path[at];
    let holds = |field: &Vec<u32>| {
        create.exchange.bound.at(field).is_some_and(|it| matches!(it, Value::Text(text) if text == name))
    };
    let field = fields.iter().position(holds)?;
    let mut reads = seed_step.examples(|route| {
        route.method == "GET" && route.object() == Some(at) && route.parts.starts_with(&create.route.parts)
    });
    let read = builder.retarget_example(reads.next()?)?;
    let segment = tree_path_of_segment(&read.request, at)?;
    let field = fields.remove(field);
    let write = with_changed_fields(seed_step.step(), std::slice::from_ref(&field));
    let name = write.request.at(&field)?.clone();
    Some(WriteAndRead { write, read: with_value(read, &segment, name) })
}

/// Returns values that are likely to be rejected. Those most likely to get past a parser come first.
fn invalid_values(value: &Value) -> [Value; INVALID_VALUES] {
    match value.bare() {
        Value::Integer(_) | Value::Number(_) => {
            [Value::Integer(-1), Value::Integer(i32::MAX.into()), Value::Integer(0), Value::text("?")]
        }
        _ => [Value::text(""), Value::text("? ".repeat(600)), Value::Null, Value::Integer(-1)],
    }
}
