//! Collects the facts that seeds show. It takes several passes, since a later seed may explain an earlier one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use spanfuzz_api::candidate::is_listed;
use spanfuzz_api::request::is_generated;
use spanfuzz_api::{Effect, Kind, OperationInfo, Role, Segment};
use spanfuzz_ir::{Part, Reference, Sequence, Step, StepId, Text};

use super::{Fact, SeedPermissions};
use crate::input::{Input, inputs};
use crate::name_cache::NameCache;
use crate::scan::{Mention, Origin, Scan};
use crate::selection::{Selection, hash_of};
use crate::value::is_text;
use crate::{recipients, routes, verb};

/// A query parameter that has one value on this many paths, such as a version, selects nothing.
const MIN_PATHS_OF_BOILERPLATE: usize = 3;

/// A shorter value may equal a key by chance.
const MIN_KEY_LENGTH: usize = 3;

/// Which steps of some sequences allow their own writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// Those that the user recorded or wrote.
    NotGenerated,
    /// Those that have a recorded response.
    Recorded,
    /// All of them, since the guard has let them through before. The objects that they change or delete may be others
    /// by now, so those are not allowed.
    Replayed,
}

struct SeedStep<'a> {
    /// The position of its sequence among the seeds.
    seed: usize,
    step: &'a Step,
    operation: Arc<OperationInfo>,
    inputs: Vec<Input<'a>>,
    /// Whether the user recorded or wrote it. The values that a schema suggests allow nothing.
    is_from_user: bool,
    /// Whether later steps may name the objects that it names.
    allows_objects: bool,
}

/// The steps of all seeds, in order.
struct SeedSteps<'a>(Vec<SeedStep<'a>>);

impl<'a> SeedSteps<'a> {
    fn new(seeds: &'a [Sequence], trust: Trust, names: &mut NameCache) -> Self {
        let mut steps = Vec::new();
        for (seed, sequence) in seeds.iter().enumerate() {
            for step in &sequence.steps {
                let operation = names.operation(step);
                let inputs = inputs(step, &step.request, &operation, names);
                let is_from_user = match trust {
                    Trust::Replayed => true,
                    Trust::NotGenerated => step.recorded_status != 0 || !is_generated(&step.request),
                    Trust::Recorded => step.recorded_status != 0,
                };
                let allows_objects =
                    is_from_user && (trust != Trust::Replayed || operation.effect == Effect::Create);
                steps.push(SeedStep { seed, step, operation, inputs, is_from_user, allows_objects });
            }
        }
        Self(steps)
    }

    /// Returns the step with this ID in the sequence of `later`.
    fn earlier(&self, later: &SeedStep, id: StepId) -> Option<&SeedStep<'a>> {
        let start = self.0.partition_point(|step| step.seed < later.seed);
        self.0[start..].iter().take_while(|step| step.seed == later.seed).find(|step| step.step.id == id)
    }

    /// Returns the step that created the object that a reference names.
    fn creator(&self, later: &SeedStep, reference: &Reference) -> Option<&SeedStep<'a>> {
        let source = self.earlier(later, reference.step)?;
        (source.may_create() && !is_listed(&reference.hops)).then_some(source)
    }

    fn user_writes(&self) -> impl Iterator<Item = &SeedStep<'a>> {
        self.0.iter().filter(|step| step.is_from_user && step.operation.effect != Effect::Read)
    }
}

impl SeedStep<'_> {
    fn may_create(&self) -> bool {
        self.operation.effect == Effect::Create && !self.operation.returns_existing
    }
}

impl SeedPermissions {
    pub(crate) fn learn(&mut self, seeds: &[Sequence], trust: Trust, names: &mut NameCache) {
        self.add(Fact::KnowsWrites);
        let mut steps = SeedSteps::new(seeds, trust, names);
        for step in &steps.0 {
            self.add_route(&step.operation);
            if step.step.recorded_status == 201 {
                self.add(Fact::Creates(&step.operation));
            }
            if step.inputs.iter().any(Input::is_data) {
                self.add(Fact::TakesData(&step.operation));
            }
        }
        self.learn_verbs(&steps);
        for step in &mut steps.0 {
            if let Some(operation) = verb::operation_of(&step.operation, &step.inputs, self) {
                step.operation = Arc::new(operation);
            }
        }
        self.learn_keys(&steps);
        for step in &steps.0 {
            self.learn_id_fields(&steps, step, names);
        }
        for step in &steps.0 {
            self.learn_objects(&steps, step, names);
        }
        for step in steps.user_writes() {
            self.learn_fields(&steps, step);
        }
        for step in steps.user_writes() {
            let is_own_step =
                |id| steps.earlier(step, id).is_some_and(|it| it.operation.effect != Effect::Read);
            let hash = Selection {
                operation: &step.operation,
                request: &step.step.request,
                inputs: &step.inputs,
                is_own_step: &is_own_step,
            }
            .hash(self);
            self.add(Fact::Selection(&step.operation, hash));
        }
    }

    /// A field is a verb if it looks like one, or if its values are words and each goes with other fields.
    fn learn_verbs(&mut self, steps: &SeedSteps) {
        let mut shapes: BTreeMap<(u64, u64), BTreeMap<Text, BTreeSet<u64>>> = BTreeMap::new();
        let mut writes: BTreeMap<u64, Vec<&SeedStep>> = BTreeMap::new();
        for step in steps.user_writes() {
            let operation = &step.operation;
            let is_on_collection = self.contains(Fact::Collection(routes::path_hash(operation)));
            if operation.method() != "POST" || self.contains(Fact::Creates(operation)) || is_on_collection {
                continue;
            }
            // A write to an object of the sequence may have any verb.
            if step.inputs.iter().any(|input| input.part == Part::Path && input.origin != Origin::Literal) {
                continue;
            }
            writes.entry(operation.hash).or_default().push(step);
            let shape = step.inputs.iter().map(|input| input.place).collect::<BTreeSet<_>>();
            for input in &step.inputs {
                if verb::looks_like_verb(input) {
                    self.add(Fact::HasVerb(operation));
                    self.add(Fact::VerbField(operation, input.place));
                } else if verb::may_be_verb(input) && is_identifier(&input.value.bytes()) {
                    let values = shapes.entry((operation.hash, input.place)).or_default();
                    values
                        .entry(input.value.to_text())
                        .or_default()
                        .insert(shape.iter().fold(0, |all, it| all ^ it));
                }
            }
        }
        for ((operation, place), values) in shapes {
            let steps = &writes[&operation];
            let is_always_sent =
                steps.iter().all(|step| step.inputs.iter().any(|input| input.place == place));
            let all_shapes: BTreeSet<&u64> = values.values().flatten().collect();
            if is_always_sent && all_shapes.len() > 1 && values.values().all(|shapes| shapes.len() == 1) {
                self.add(Fact::HasVerb(&steps[0].operation));
                self.add(Fact::VerbField(&steps[0].operation, place));
            }
        }
    }

    /// Learns which fields select objects, from the way that reads, deletes and paths use them.
    fn learn_keys(&mut self, steps: &SeedSteps) {
        let mut paths: BTreeMap<u64, BTreeSet<u64>> = BTreeMap::new();
        let mut path_values: BTreeMap<Text, Kind> = BTreeMap::new();
        for SeedStep { operation, inputs, is_from_user, .. } in &steps.0 {
            for input in inputs.iter().filter(|input| input.part != Part::Headers) {
                let Some(key) = input.key else { continue };
                if input.part == Part::Query {
                    paths.entry(hash_of(input)).or_default().insert(routes::path_hash(operation));
                }
                if operation.effect == Effect::Read {
                    self.add(Fact::ReadBy(hash_of(input)));
                }
                let is_rpc_read = operation.effect == Effect::Read && !operation.is_http;
                if operation.effect == Effect::Delete || (is_rpc_read && key.field.role == Role::Handle) {
                    self.add(Fact::KeyName(routes::key_scope(operation), key.field.hash));
                }
            }
            let variables = operation.segments.iter().filter(|it| matches!(it, Segment::Variable { .. }));
            for (input, segment) in inputs.iter().zip(variables) {
                let value = input.value.to_text();
                if let Segment::Variable { kind, .. } = segment
                    && *is_from_user
                    && value.len() >= MIN_KEY_LENGTH
                {
                    path_values.insert(value, *kind);
                }
            }
        }
        for (field, _) in paths.iter().filter(|(_, paths)| paths.len() >= MIN_PATHS_OF_BOILERPLATE) {
            self.add(Fact::Everywhere(*field));
        }
        for SeedStep { operation, inputs, .. } in steps.user_writes() {
            for input in inputs.iter().filter(|input| input.part != Part::Headers) {
                let (Some(key), Some(kind)) = (input.key, path_values.get(&input.value.to_text())) else {
                    continue;
                };
                if *kind == operation.kind {
                    self.add(Fact::KeyName(*kind, key.field.hash));
                } else {
                    self.id_fields.referring.entry((operation.hash, key.field.hash)).or_insert(*kind);
                }
            }
        }
    }

    fn learn_id_fields(&mut self, steps: &SeedSteps, step: &SeedStep, names: &mut NameCache) {
        let operation = &step.operation;
        self.id_fields.collections.extend(operation.variables());
        if operation.effect == Effect::Read {
            return;
        }
        for input in &step.inputs {
            let (Some(reference), Some(key)) = (input.origin.reference(), input.key) else { continue };
            let Some(source) = steps.earlier(step, reference.step) else { continue };
            // A number that a create returned, and that a later write sends, is a key in any language.
            let is_issued = steps.creator(step, reference).is_some()
                && !is_text(&input.value)
                && !key.is_state
                && input.part != Part::Headers;
            if names.source_role(reference) == Role::Id || is_issued {
                self.id_fields
                    .referring
                    .entry((operation.hash, key.field.hash))
                    .or_insert(source.operation.kind);
            }
        }
    }

    /// Learns the hosts and the objects that a step names.
    fn learn_objects(&mut self, steps: &SeedSteps, seed_step: &SeedStep, names: &mut NameCache) {
        let SeedStep { step, operation, .. } = seed_step;
        let scan = Scan::new(step, &step.request, operation, names, Some(&self.id_fields));
        for host in &scan.hosts {
            self.add(Fact::Host(host));
        }
        for method in &scan.method_overrides {
            self.add(Fact::MethodOverride(operation, method));
        }
        for mention in &scan.mentions {
            self.learn_mention(steps, seed_step, mention);
        }
        self.pinned.learn(operation, &scan);
        // The log of objects cannot tell the verbs of one route apart.
        if !operation.has_verb {
            let reference = scan.mentions.last().and_then(|last| last.origin.reference());
            let source = reference.and_then(|reference| steps.earlier(seed_step, reference.step));
            self.deleters.add_recorded(step, operation, &scan.mentions, source.map(|source| source.step));
        }
    }

    fn learn_mention(&mut self, steps: &SeedSteps, step: &SeedStep, mention: &Mention) {
        let operation = &step.operation;
        if let Some(reference) = mention.origin.reference()
            && let Some(creator) = steps.creator(step, reference)
        {
            self.add(Fact::NewId(&creator.operation, reference, mention.kind));
            return self.add_create(&creator.operation);
        }
        // An ID from a read is allowed only in a field of a new object, such as the product of an order.
        let is_plain_reference = mention.origin.reference().is_some()
            && operation.effect == Effect::Create
            && !mention.is_in_path()
            && mention.kind != operation.kind;
        if step.allows_objects && (mention.origin == Origin::Literal || is_plain_reference) {
            self.add(Fact::Target(operation, mention.kind, &mention.id));
            if mention.is_in_path() {
                self.add(Fact::Written(mention.kind, &mention.id));
            }
        }
    }

    fn learn_fields(&mut self, steps: &SeedSteps, step: &SeedStep) {
        let operation = &step.operation;
        self.add(Fact::SeedWrite(operation));
        if step.step.recorded_status == 201 {
            self.add_create(operation);
        }
        for input in &step.inputs {
            let value = input.recorded.bytes();
            self.add(Fact::SeedField(operation, input.place));
            if is_text(&input.recorded) {
                self.add(Fact::TextField(operation, input.place));
            }
            if self.contains(Fact::ReadBy(hash_of(input))) && !self.contains(Fact::Everywhere(hash_of(input)))
            {
                self.add(Fact::ReadField(operation, input.place));
            }
            // What a seed took from a list is somebody else's.
            if input.origin.reference().is_some_and(|reference| steps.creator(step, reference).is_none()) {
                continue;
            }
            self.add(Fact::SeedValue(operation, input.exact_hash()));
            recipients::without_addresses(&value, |address| {
                self.add(Fact::Recipient(address));
                true
            });
            if let Some(digits) = recipients::phone_digits(&value, input.key.is_some_and(|key| key.is_phone))
            {
                self.add(Fact::Recipient(&digits));
                self.add(Fact::PhoneField(operation, input.place));
            }
        }
        let selection = Selection {
            operation,
            request: &step.step.request,
            inputs: &step.inputs,
            is_own_step: &|_| false,
        };
        for fact in selection.selector_facts(self) {
            self.add(fact);
        }
    }
}

/// Whether a text is one word of a program, such as `notes.delete`.
fn is_identifier(text: &[u8]) -> bool {
    (2..=64).contains(&text.len())
        && text.iter().all(|byte| byte.is_ascii_alphabetic() || b"._-/:".contains(byte))
}
