//! Finds the values of a seed that must not repeat, by trying, and marks them to be made anew on each run.

use spanfuzz_execute::{Exchange, Execute, Observation};
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{Descend, Mark, Sequence, Step, StepId, Text, Value};

use super::whole;

/// How many of a step's values are tried.
const MAX_CANDIDATES: usize = 32;

/// How a refusal with another status than 409 says the same.
const CONFLICT_WORDS: [&str; 5] = ["already", "exists", "duplicate", "taken", "unique"];

/// A value of the refused step, and the key above it.
type Candidate = (Option<Text>, Value);

/// Returns the seed with its marks.
pub async fn learn(system: &impl Execute, mut seed: Sequence, first: &Observation) -> Option<Sequence> {
    let method = |step: &Step| first.exchange(step.id).map(|exchange| &*exchange.request.method);
    if seed.steps.iter().all(|step| matches!(method(step), None | Some(b"GET" | b"HEAD"))) {
        return Some(seed);
    }
    // A seed that deletes what it made conflicts only with copies of itself in flight, so the deletes wait.
    let mut trial = seed.clone();
    trial.steps.retain(|step| method(step) != Some(b"DELETE"));
    if trial != seed {
        whole(system, &trial).await?;
    }
    let mut run = whole(system, &trial).await?;
    for id in trial.steps.iter().map(|step| step.id).collect::<Vec<_>>() {
        let Some(refused) = run.exchange(id).filter(|again| is_conflict(again, first.exchange(id))) else {
            continue;
        };
        let unique = find(system, &trial, refused).await?;
        if !unique.is_empty() {
            (seed, trial) = (freshen(&seed, id, &unique), freshen(&trial, id, &unique));
            run = whole(system, &trial).await?;
        }
    }
    Some(seed)
}

fn is_conflict(again: &Exchange, first: Option<&Exchange>) -> bool {
    let says_so = || CONFLICT_WORDS.iter().any(|word| again.outcome_text(1000).to_lowercase().contains(word));
    match again.status() {
        status if status == again.step.recorded_status => false,
        409 => true,
        400 | 403 | 412 | 422 | 500 => first.is_some_and(Exchange::succeeded) || says_so(),
        _ => false,
    }
}

/// The fewest values that must be new for the step to succeed, or none if no choice helps.
async fn find(system: &impl Execute, sequence: &Sequence, refused: &Exchange) -> Option<Vec<Candidate>> {
    let id = refused.step.id;
    let attempt = async |fresh: &[Candidate]| {
        let mut trial = freshen(sequence, id, fresh);
        trial.steps.truncate(trial.steps.iter().position(|step| step.id == id)? + 1);
        whole(system, &trial).await?.exchange(id).map(Exchange::status)
    };

    // A value whose change draws another refusal, such as an enum's, must stay. The rest may be one of several.
    let mut free = Vec::new();
    for candidate in candidates(refused) {
        match attempt(std::slice::from_ref(&candidate)).await? {
            status if succeeded(status) => return Some(vec![candidate]),
            status if status == refused.status() => free.push(candidate),
            _ => {}
        }
    }
    if free.len() < 2 || !succeeded(attempt(&free).await?) {
        return Some(Vec::new());
    }
    for position in (0..free.len()).rev() {
        let mut fewer = free.clone();
        fewer.remove(position);
        if succeeded(attempt(&fewer).await?) {
            free = fewer;
        }
    }
    Some(free)
}

/// The step's plain values, the likeliest first: those that the refusal names, then text before numbers.
fn candidates(refused: &Exchange) -> Vec<Candidate> {
    let mut found = Vec::new();
    leaves(&refused.step.request, |candidate, _| {
        if !found.contains(&candidate) {
            found.push(candidate);
        }
    });
    let refusal = refused.outcome_text(1000).to_lowercase();
    let named = |text: &Text| text.len() > 1 && refusal.contains(&text.to_string().to_lowercase());
    found.sort_by_key(|(key, value)| {
        (!key.iter().chain([&value.to_text()]).any(named), !matches!(value, Value::Text(_)))
    });
    found.truncate(MAX_CANDIDATES);
    found
}

/// Marks the values in that step, and wherever later steps use them.
fn freshen(sequence: &Sequence, from: StepId, values: &[Candidate]) -> Sequence {
    let mut sequence = sequence.clone();
    for step in sequence.steps.iter_mut().skip_while(|step| step.id != from) {
        let later = step.id != from;
        leaves(&step.request.clone(), |(key, value), path| {
            // A short value can turn up anywhere by chance, so it must also stand in a like place.
            let in_path = key.as_ref().is_some_and(|key| key == "path");
            let is_use = |(unique_key, unique): &Candidate| {
                unique.bytes() == value.bytes()
                    && (*unique_key == key || (later && in_path) || value.bytes().len() >= 3)
            };
            if values.iter().any(is_use) {
                step.request.mark(path, Mark::Fresh);
            }
        });
    }
    sequence
}

fn leaves(request: &Value, mut visit: impl FnMut(Candidate, &[u32])) {
    request.walk(|node, place| {
        if matches!(node, Value::Text(_) | Value::Integer(_)) {
            visit((place.key.cloned(), node.clone()), place.path);
        }
        if matches!(node, Value::Marked(_)) { Descend::No } else { Descend::Yes }
    });
}
