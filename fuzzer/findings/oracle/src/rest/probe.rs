//! Puts probes together: a step of a seed, the steps that lead up to it, and steps of other operations that are
//! made to act on the same objects.

use std::sync::Arc;

use spanfuzz_api::request::{reference, segment, way_to_segment};
use spanfuzz_ir::{Descend, Mark, Sequence, Step, StepId, Value};

use super::call::{RestCall, creator};
use super::route::Route;

/// Of one request's body, to change and to spoil.
const MAX_FIELDS: usize = 12;

/// Of the writes to a step's objects that come before it.
const MAX_HISTORY: usize = 8;

/// Names no step, in any probe.
const NOWHERE: StepId = StepId(u32::MAX - 1);

/// One step of a seed, in a run of that seed.
pub struct SeedStep<'a> {
    pub seed: &'a Sequence,
    pub calls: &'a [RestCall<'a>],
    /// The step's position among the visits.
    pub at: usize,
    examples: &'a [&'a Sequence],
}

/// The steps of a probe that come before those under test.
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
        let at = calls.iter().position(|call| call.exchange.step.id == id && !call.is_second_users())?;
        Some(Self { seed, calls, at, examples })
    }

    pub fn call(&self) -> &RestCall<'a> {
        &self.calls[self.at]
    }

    pub fn step(&self) -> &Step {
        &self.call().exchange.step
    }

    /// The examples whose last step has such a route.
    pub fn examples(&self, is_wanted: impl Fn(&Route) -> bool) -> impl Iterator<Item = &'a Sequence> {
        let route = |example: &'a Sequence| Route::of(example.steps.last()?);
        self.examples.iter().copied().filter(move |example| route(example).is_some_and(|it| is_wanted(&it)))
    }

    /// What the step needs, and the writes that gave its objects their state.
    pub fn builder(&'a self) -> ProbeBuilder<'a> {
        let (call, id) = (self.call(), |at: usize| self.calls[at].exchange.step.id);
        let root = call.route.parameters().next().and_then(|first| call.path.get(..=first));
        let is_history = |&at: &usize| {
            let earlier = &self.calls[at];
            earlier.did(&["POST", "PUT", "PATCH"]) && root.is_some_and(|root| earlier.path.starts_with(root))
        };
        let history = (0..self.at).filter(is_history).take(MAX_HISTORY);
        let creators = call.route.parameters().filter_map(|segment| creator(self.calls, self.at, segment));
        let mut steps =
            self.seed.with_needs(history.chain(creators).chain([self.at]).map(id).collect()).steps;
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

    /// The probe that ends in these steps.
    pub fn then(mut self, last: impl IntoIterator<Item = Step>) -> Sequence {
        for step in last {
            let id = self.new_id();
            self.steps.push(Step { id, ..step });
        }
        Sequence { steps: self.steps }
    }

    /// The last step of an example, acting on the scene's objects. What it needs and the draft lacks is added.
    pub fn adopt(&mut self, example: &Sequence) -> Option<Step> {
        let (last, needs) = example.steps.split_last()?;
        let mut renamed = Vec::new();
        for need in needs {
            let twin = self.steps.iter().rfind(|step| step.operation == need.operation).map(|twin| twin.id);
            let id = twin.unwrap_or_else(|| {
                let (id, step) = (self.new_id(), self.rebound(need, &renamed));
                self.steps.push(Step { id, ..step });
                id
            });
            renamed.push((need.id, id));
        }
        Some(self.rebound(last, &renamed))
    }

    fn rebound(&self, guest: &Step, renamed: &[(StepId, StepId)]) -> Step {
        let mut step = guest.clone();
        rename(&mut step.request, |old| {
            renamed.iter().find(|pair| pair.0 == old).map_or(NOWHERE, |pair| pair.1)
        });
        let (own, route) = (&self.seed_step.call().route, Route::of(guest));
        let is_shared =
            |&at: &usize| route.as_ref().is_some_and(|it| it.parts.starts_with(&own.parts[..=at]));
        for at in own.parameters().filter(is_shared) {
            if let Some((way, name)) =
                way_to_segment(&step.request, at).zip(segment(&self.seed_step.step().request, at))
            {
                step = with(step, &way, name.clone());
            }
        }
        step
    }

    /// A read of what the scene's step writes to: of its own path, or else of the nearest one above.
    pub fn read_back(&mut self) -> Option<Step> {
        let seed_step = self.seed_step;
        let own = &seed_step.call().route.parts;
        let reads = seed_step.examples(|route| {
            route.method == "GET" && own.starts_with(&route.parts) && route.parts.len() + 1 >= own.len()
        });
        let depth = |read: &&Sequence| read.steps.last().and_then(Route::of).map(|route| route.parts.len());
        self.adopt(reads.max_by_key(depth)?)
    }

    /// Makes a second object as `creator` made the one that a segment of the scene's step names. Returns that step
    /// with the second in its place.
    pub fn under_a_twin(&mut self, creator: &Step, at: usize) -> Option<Step> {
        let step = self.seed_step.step();
        let (id, mut name) = (self.new_id(), segment(&step.request, at)?.clone());
        let earlier = self.steps.iter().take_while(|earlier| earlier.id != creator.id);
        let taken: Vec<_> = earlier.flat_map(Step::fresh_values).map(Value::to_text).collect();
        let chosen = reference(&name).is_none().then(|| name.to_text());
        // What must be unique, and the name if the client chose it, cannot be the first object's.
        let vary = |tree: &mut Value| {
            tree.clone().walk(|node, place| {
                let is_fresh = matches!(node, Value::Marked(marked) if marked.mark == Mark::Fresh);
                let is_name = node.children().next().is_none() && chosen == Some(node.to_text());
                if !(is_fresh && !taken.contains(&node.to_text()) || is_name) {
                    return if is_fresh { Descend::No } else { Descend::Yes };
                }
                tree.edit(place.path).into_iter().for_each(|it| *it = other(node).marked(Mark::Fresh));
                Descend::No
            });
        };
        let mut twin = Step { id, ..creator.clone() };
        vary(&mut twin.request);
        vary(&mut name);
        rename(&mut name, |_| id);
        self.steps.push(twin);
        Some(with(step.clone(), &way_to_segment(&step.request, at)?, name))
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

pub fn with(mut step: Step, way: &[u32], value: Value) -> Step {
    step.request.edit(way).into_iter().for_each(|node| node.clone_from(&value));
    step
}

/// The ways to the values in a step's body that are the client's to choose.
pub fn fields(step: &Step) -> Vec<Vec<u32>> {
    let mut ways = Vec::new();
    step.request.walk(|node, place| {
        let is_field = match node {
            _ if place.path.len() == 1 && place.key.is_none_or(|key| key != "body") => return Descend::No,
            Value::Marked(marked) if matches!(marked.mark, Mark::Hint(_) | Mark::Rare) => {
                return Descend::Yes;
            }
            Value::Marked(marked) => marked.mark == Mark::Fresh,
            Value::List(_) | Value::Map(_) | Value::Encoded(_) => return Descend::Yes,
            plain => *plain != Value::Null,
        };
        ways.extend((is_field && ways.len() < MAX_FIELDS).then(|| place.path.to_vec()));
        Descend::No
    });
    ways
}

/// The step with other values of the same shape in these fields. A text is new in each run, so that it can be
/// told from all that the service holds already.
pub fn changed(step: &Step, ways: &[Vec<u32>]) -> Step {
    ways.iter().fold(step.clone(), |changed, way| {
        let node = step.request.at(way).unwrap_or(&Value::Null);
        let is_fresh = matches!(node, Value::Text(_) | Value::Marked(_));
        with(changed, way, if is_fresh { other(node).marked(Mark::Fresh) } else { other(node) })
    })
}

/// A value that differs a little.
fn other(value: &Value) -> Value {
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
