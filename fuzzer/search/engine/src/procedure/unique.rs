//! Finds the values of a seed that must not repeat, by trying, and marks them to be made anew on each run.

use spanfuzz_api::{fresh, request};
use spanfuzz_executor::Execute;
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{Descend, Mark, Sequence, Step, StepId, Text, Value};
use spanfuzz_observation::{Exchange, Observation};

use super::stable::run_complete;

/// How many of a step's values are tried.
const MAX_CANDIDATES: usize = 32;

/// The words by which a rejection with another status than 409 reports a conflict.
const CONFLICT_WORDS: [&str; 5] = ["already", "exists", "duplicate", "taken", "unique"];

/// A value of the rejected step, and the key above it.
type Candidate = (Option<Text>, Value);

/// Returns the seed with its marks.
pub async fn learn(executor: &impl Execute, mut seed: Sequence, first: &Observation) -> Option<Sequence> {
    let method = |step: &Step| first.exchange(step.id).map(|exchange| &*exchange.request.method);
    if seed.steps.iter().all(|step| matches!(method(step), None | Some(b"GET" | b"HEAD"))) {
        return Some(seed);
    }
    // A seed that deletes what it made conflicts only with copies of itself in flight, so the deletes wait.
    let mut trial = seed.clone();
    trial.steps.retain(|step| method(step) != Some(b"DELETE"));
    if trial != seed {
        run_complete(executor, &trial).await?;
    }
    let mut run = run_complete(executor, &trial).await?;
    for id in trial.steps.iter().map(|step| step.id).collect::<Vec<_>>() {
        let Some(rejected) = run.exchange(id).filter(|again| is_conflict(again, first.exchange(id))) else {
            continue;
        };
        let unique = find(executor, &trial, rejected).await?;
        if unique.is_empty() {
            continue;
        }
        let mut marked = mark_fresh(&trial, id, &unique, &[]);
        let before = std::mem::replace(&mut run, run_complete(executor, &marked).await?);
        let keep_route = lost_routes(&before, &run);
        if !keep_route.is_empty() {
            marked = mark_fresh(&trial, id, &unique, &keep_route);
            run = run_complete(executor, &marked).await?;
        }
        seed = mark_fresh(&seed, id, &unique, &keep_route);
        trial = marked;
    }
    Some(seed)
}

/// The steps that are no longer found since a fixed segment became a variable. It only happened to equal the value.
fn lost_routes(before: &Observation, after: &Observation) -> Vec<StepId> {
    let is_lost = |now: &&Exchange| {
        let was_found = |old: &Exchange| old.succeeded() && old.step.operation != now.step.operation;
        matches!(now.status(), 404 | 405) && before.exchange(now.step.id).is_some_and(was_found)
    };
    after.exchanges.iter().filter(is_lost).map(|exchange| exchange.step.id).collect()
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
async fn find(executor: &impl Execute, sequence: &Sequence, rejected: &Exchange) -> Option<Vec<Candidate>> {
    let id = rejected.step.id;
    let attempt = async |fresh: &[Candidate]| {
        let mut trial = mark_fresh(sequence, id, fresh, &[]);
        trial.steps.truncate(trial.steps.iter().position(|step| step.id == id)? + 1);
        run_complete(executor, &trial).await?.exchange(id).map(Exchange::status)
    };

    // A value whose change draws another rejection, such as an enum's, must stay. The rest may be one of several.
    let mut free = Vec::new();
    for candidate in candidates(rejected) {
        match attempt(std::slice::from_ref(&candidate)).await? {
            status if succeeded(status) => return Some(vec![candidate]),
            status if status == rejected.status() => free.push(candidate),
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

/// The step's plain values, the likeliest first: those that the rejection names, then text before numbers.
fn candidates(rejected: &Exchange) -> Vec<Candidate> {
    let mut found = Vec::new();
    for leaf in leaves(&rejected.step.request) {
        let candidate = (leaf.key, leaf.node.bare().clone());
        let is_route =
            leaf.is_rare && !leaf.segment.is_some_and(|index| is_key_of_put(&rejected.step, index));
        if !is_route && !found.contains(&candidate) {
            found.push(candidate);
        }
    }
    let rejection = rejected.outcome_text(1000).to_lowercase();
    let named = |text: &Text| text.len() > 1 && rejection.contains(&text.to_string().to_lowercase());
    found.sort_by_key(|(key, value)| {
        (!key.iter().chain([&value.to_text()]).any(named), !matches!(value, Value::Text(_)))
    });
    found.truncate(MAX_CANDIDATES);
    found
}

/// Marks the values in that step, and wherever later steps use them. The steps in `keep_route` keep the fixed
/// segments of their paths.
fn mark_fresh(sequence: &Sequence, from: StepId, values: &[Candidate], keep_route: &[StepId]) -> Sequence {
    let mut sequence = sequence.clone();
    let Some(start) = sequence.steps.iter().position(|step| step.id == from) else { return sequence };
    let texts: Vec<Text> = values.iter().map(|(_, value)| value.to_text()).collect();
    let mut routes: Vec<Vec<Text>> =
        sequence.steps[..=start].iter().map(|step| request::segments(&step.request)).collect();
    // `PUT /things/demo` is the one path so far that may name the new object.
    if routes[start].len().checked_sub(1).is_some_and(|last| is_key_of_put(&sequence.steps[start], last)) {
        routes[start].pop();
    }

    for step in &mut sequence.steps[start..] {
        let (is_later, recorded) = (step.id != from, step.request.clone());
        let path = request::segments(&recorded);
        let mut uses = Vec::new();
        for leaf in leaves(&recorded) {
            if let Some(node) = fresh_form(&leaf, values, is_later) {
                uses.push((leaf, node));
            }
        }
        // A path names an object once. Where the word comes again, it is a part of the route.
        let mut is_named = uses.iter().any(|(leaf, _)| leaf.segment.is_some() && !leaf.is_rare);
        for (leaf, node) in uses {
            if let Some(index) = leaf.segment {
                if leaf.is_rare {
                    // A route that was in use before the value was sent does not name it.
                    let is_route = routes.iter().any(|route| route.starts_with(&path[..=index]));
                    if is_named || is_route || keep_route.contains(&step.id) {
                        continue;
                    }
                    is_named = true;
                }
                fresh::name_variable(step, index, &texts);
            }
            if let Some(own) = step.request.edit(&leaf.path) {
                *own = node;
            }
        }
    }
    sequence
}

/// The marked form of a leaf that is one of the values, or has one as a part.
fn fresh_form(leaf: &Leaf, values: &[Candidate], is_later: bool) -> Option<Value> {
    let bytes = leaf.node.bytes();
    // A short value can turn up anywhere by chance, so it must also be in a similar place.
    let is_use = |(key, value): &&Candidate| {
        value.bytes() == bytes
            && (*key == leaf.key || (is_later && leaf.segment.is_some()) || bytes.len() >= 3)
    };
    if let Some((_, value)) = values.iter().find(is_use) {
        return Some(fresh::in_place_of(if leaf.is_rare { leaf.node.bare() } else { leaf.node }, value));
    }
    let Value::Text(text) = leaf.node.bare() else { return None };
    let values: Vec<Value> = values.iter().map(|(_, value)| value.clone()).collect();
    fresh::split(text, &values, leaf.is_rare.then_some(&Mark::Rare))
}

/// Whether a segment is the last of a PUT's path, where a client names the object that it creates.
fn is_key_of_put(step: &Step, segment: usize) -> bool {
    step.operation.method() == "PUT" && request::segment(&step.request, segment + 1).is_none()
}

/// A plain value of a request.
struct Leaf<'a> {
    /// The value with the marks around it, and the path to the outermost of them.
    node: &'a Value,
    path: Vec<u32>,
    key: Option<Text>,
    /// The segment of the request's path that it is in.
    segment: Option<usize>,
    /// Whether it is marked as rare. In a path, it was then taken for a fixed part of the route.
    is_rare: bool,
}

/// The values of a request that are sent as they were recorded.
fn leaves(request: &Value) -> Vec<Leaf<'_>> {
    let segments = request::tree_path_of_segment(request, 0).map(|way| way[..way.len() - 1].to_vec());
    let mut found = Vec::new();
    request.walk(|node, place| {
        let (mut bare, mut is_rare) = (node, false);
        while let Value::Marked(marked) = bare {
            match marked.mark {
                Mark::Rare => is_rare = true,
                Mark::Hint(_) | Mark::Segments => {}
                Mark::Reference(_) | Mark::Fresh | Mark::Pinned | Mark::Secret | Mark::Time { .. } => {
                    return Descend::No;
                }
            }
            bare = &marked.value;
        }
        // The slashes of a value are only kept while this mark is the outermost.
        if node.has_mark(&Mark::Segments) || !matches!(bare, Value::Text(_) | Value::Integer(_)) {
            return Descend::Yes;
        }
        let below = segments.as_ref().and_then(|segments| place.path.strip_prefix(&segments[..]));
        let segment = below.and_then(|below| below.first()).map(|&index| index as usize);
        // A header that every client sends, such as `Accept`, uses no object.
        if !is_rare || segment.is_some() {
            found.push(Leaf { node, path: place.path.to_vec(), key: place.key.cloned(), segment, is_rare });
        }
        Descend::No
    });
    found
}
