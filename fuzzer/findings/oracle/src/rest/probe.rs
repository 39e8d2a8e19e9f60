//! Builds probes from a step of a seed, the steps that lead up to it, and steps of other operations that are
//! retargeted at the same objects.

use std::collections::HashMap;
use std::sync::Arc;

use spanfuzz_api::request::{reference, segment, tree_path_of_segment};
use spanfuzz_ir::{Descend, Mark, Part, Sequence, Step, StepId, Value};

use super::call::{RestCall, creator};
use super::route::Route;

/// The most fields of one body that probes change.
const MAX_FIELDS: usize = 12;

/// The most earlier writes to a step's objects that a probe includes.
const MAX_HISTORY: usize = 8;

/// An ID that no step of a probe has.
const NO_STEP: StepId = StepId(u32::MAX - 1);

/// One step of a seed, together with a run of that seed.
pub struct SeedStep<'a> {
    pub seed: &'a Sequence,
    pub calls: &'a [RestCall<'a>],
    /// The step's position in `calls`.
    pub at: usize,
    examples: &'a [&'a Sequence],
}

/// Holds the set-up steps of a probe, which come before the steps under test.
#[derive(Clone)]
pub struct ProbeBuilder<'a> {
    seed_step: &'a SeedStep<'a>,
    steps: Vec<Step>,
    next_id: u32,
}

impl<'a> SeedStep<'a> {
    pub(crate) fn new(
        seed: &'a Sequence,
        calls: &'a [RestCall<'a>],
        position: usize,
        examples: &'a [&'a Sequence],
    ) -> Option<Self> {
        let id = seed.steps.get(position)?.id;
        let at = calls.iter().position(|call| call.exchange.step.id == id && !call.is_by_second_user())?;
        Some(Self { seed, calls, at, examples })
    }

    pub fn call(&self) -> &RestCall<'a> {
        &self.calls[self.at]
    }

    pub fn step(&self) -> &Step {
        &self.call().exchange.step
    }

    /// Returns the example sequences whose last step has a matching route.
    pub fn examples(&self, is_wanted: impl Fn(&Route) -> bool) -> impl Iterator<Item = &'a Sequence> {
        let route = |example: &'a Sequence| Route::of(example.steps.last()?);
        self.examples.iter().copied().filter(move |example| route(example).is_some_and(|it| is_wanted(&it)))
    }

    /// Starts a probe with the steps that this step depends on, and the writes that gave its objects their state.
    pub fn builder(&'a self) -> ProbeBuilder<'a> {
        let (call, id) = (self.call(), |at: usize| self.calls[at].exchange.step.id);
        let root = call.route.parameters().next().and_then(|first| call.path.get(..=first));
        let is_history = |&at: &usize| {
            let earlier = &self.calls[at];
            earlier.succeeded_with(&["POST", "PUT", "PATCH"])
                && root.is_some_and(|root| earlier.path.starts_with(root))
        };
        let history = (0..self.at).filter(is_history).take(MAX_HISTORY);
        let creators = call.route.parameters().filter_map(|segment| creator(self.calls, self.at, segment));
        let mut steps =
            self.seed.with_dependencies(history.chain(creators).chain([self.at]).map(id).collect()).steps;
        steps.retain(|step| step.id != id(self.at));
        ProbeBuilder { seed_step: self, steps, next_id: self.seed.unused_id().0 }
    }
}

impl ProbeBuilder<'_> {
    fn new_id(&mut self) -> StepId {
        let id = StepId(self.next_id);
        self.next_id = self.next_id.wrapping_add(1);
        id
    }

    /// Returns the probe that ends in these steps.
    pub fn finish(mut self, last: impl IntoIterator<Item = Step>) -> Sequence {
        for step in last {
            let id = self.new_id();
            self.steps.push(Step { id, ..step });
        }
        Sequence { steps: self.steps }
    }

    /// Returns the last step of an example, retargeted at the seed step's objects. Any steps that it depends on are
    /// added to the set-up.
    pub fn retarget_example(&mut self, example: &Sequence) -> Option<Step> {
        let (last, needs) = example.steps.split_last()?;
        let mut renamed = HashMap::new();
        for need in needs {
            let existing =
                self.steps.iter().rfind(|step| step.operation == need.operation).map(|step| step.id);
            let id = existing.unwrap_or_else(|| {
                let (id, step) = (self.new_id(), self.retarget(need, &renamed));
                self.steps.push(Step { id, ..step });
                id
            });
            renamed.entry(need.id).or_insert(id);
        }
        Some(self.retarget(last, &renamed))
    }

    fn retarget(&self, foreign: &Step, renamed: &HashMap<StepId, StepId>) -> Step {
        let mut step = foreign.clone();
        rename(&mut step.request, |old| renamed.get(&old).copied().unwrap_or(NO_STEP));
        let (own, route) = (&self.seed_step.call().route, Route::of(foreign));
        let is_shared =
            |&at: &usize| route.as_ref().is_some_and(|it| it.parts.starts_with(&own.parts[..=at]));
        for at in own.parameters().filter(is_shared) {
            if let Some((field, name)) =
                tree_path_of_segment(&step.request, at).zip(segment(&self.seed_step.step().request, at))
            {
                step = with_value(step, &field, name.clone());
            }
        }
        step
    }

    /// Returns a read of what the seed step writes to: its own path, or else the parent path.
    pub fn read_back(&mut self) -> Option<Step> {
        let seed_step = self.seed_step;
        let own = &seed_step.call().route.parts;
        let reads = seed_step.examples(|route| {
            route.method == "GET" && own.starts_with(&route.parts) && route.parts.len() + 1 >= own.len()
        });
        let depth = |read: &&Sequence| read.steps.last().and_then(Route::of).map(|route| route.parts.len());
        self.retarget_example(reads.max_by_key(depth)?)
    }

    /// Adds a copy of `creator` that creates a second object. Returns the seed step with that object in its path
    /// segment `at`.
    pub fn under_duplicate_parent(&mut self, creator: &Step, at: usize) -> Option<Step> {
        let step = self.seed_step.step();
        let (id, mut name) = (self.new_id(), segment(&step.request, at)?.clone());
        let earlier = self.steps.iter().take_while(|earlier| earlier.id != creator.id);
        let taken: Vec<_> = earlier.flat_map(Step::fresh_values).map(Value::to_text).collect();
        let chosen = reference(&name).is_none().then(|| name.to_text());
        // Unique values, and the name if the client chose it, must differ from those of the first object.
        let vary = |tree: &mut Value| {
            tree.clone().walk(|node, place| {
                let is_fresh = matches!(node, Value::Marked(marked) if marked.mark == Mark::Fresh);
                let is_name = node.children().next().is_none() && chosen == Some(node.to_text());
                if !(is_fresh && !taken.contains(&node.to_text()) || is_name) {
                    return if is_fresh { Descend::No } else { Descend::Yes };
                }
                if let Some(target) = tree.edit(place.path) {
                    *target = nearby_value(node).marked(Mark::Fresh);
                }
                Descend::No
            });
        };
        let mut duplicate = Step { id, ..creator.clone() };
        vary(&mut duplicate.request);
        vary(&mut name);
        rename(&mut name, |_| id);
        self.steps.push(duplicate);
        Some(with_value(step.clone(), &tree_path_of_segment(&step.request, at)?, name))
    }
}

fn rename(tree: &mut Value, new: impl Fn(StepId) -> StepId) {
    tree.clone().walk(|node, place| {
        if matches!(node, Value::Marked(marked) if matches!(marked.mark, Mark::Reference(_)))
            && let Some(Value::Marked(marked)) = tree.edit(place.path)
            && let Mark::Reference(reference) = &mut Arc::make_mut(marked).mark
        {
            reference.step = new(reference.step);
        }
        Descend::Yes
    });
}

pub fn with_value(mut step: Step, field: &[u32], value: Value) -> Step {
    if let Some(node) = step.request.edit(field) {
        *node = value;
    }
    step
}

/// Returns the paths of the values in a step's body that the client is free to choose.
pub fn fields(step: &Step) -> Vec<Vec<u32>> {
    let mut paths = Vec::new();
    step.request.walk(|node, place| {
        let is_field = match node {
            _ if place.path.len() == 1 && place.key.is_none_or(|key| key != Part::Body.name()) => {
                return Descend::No;
            }
            Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_) | Mark::Rare) => {
                return Descend::Yes;
            }
            Value::Marked(marked) => marked.mark == Mark::Fresh,
            Value::List(_) | Value::Map(_) | Value::Encoded(_) => return Descend::Yes,
            plain => *plain != Value::Null,
        };
        if is_field && paths.len() < MAX_FIELDS {
            paths.push(place.path.to_vec());
        }
        Descend::No
    });
    paths
}

/// Returns the step with different values of the same shape in these fields. Text is marked as fresh, so that it
/// differs from everything that the service has stored.
pub fn with_changed_fields(step: &Step, paths: &[Vec<u32>]) -> Step {
    let mut changed = step.clone();
    for field in paths {
        let node = step.request.at(field).unwrap_or(&Value::Null);
        let mut value = nearby_value(node);
        if matches!(node, Value::Text(_) | Value::Marked(_)) {
            value = value.marked(Mark::Fresh);
        }
        changed = with_value(changed, field, value);
    }
    changed
}

/// Returns a slightly different value.
fn nearby_value(value: &Value) -> Value {
    match value.bare() {
        Value::Bool(truth) => Value::Bool(!truth),
        Value::Integer(integer) => Value::Integer(integer.wrapping_add(1)),
        plain => {
            let mut bytes = plain.bytes().into_owned();
            match bytes.iter_mut().find(|byte| byte.is_ascii_alphanumeric()) {
                Some(byte @ (b'9' | b'f' | b'F' | b'z' | b'Z')) => *byte -= 1,
                Some(byte) => *byte += 1,
                None => bytes.push(b'a'),
            }
            if matches!(plain, Value::Number(_)) { Value::Number(bytes.into()) } else { Value::text(bytes) }
        }
    }
}
