//! What recorded traffic, or a sequence made from a gRPC schema, suggests about an API.

use spanfuzz_ir::{Descend, MASK, Mark, ProtocolId, Sequence, Step, Text, Value};

use crate::{Binding, Model, Place, RequestPart, Source, Target, rank, request};

/// A binding that a sequence uses, and that an experiment can confirm.
#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub binding: Binding,
    /// The position of the step that uses the value.
    pub consumer: usize,
    /// The position of the step that supplies the value.
    pub supplier: usize,
    /// The tree path of the node that receives the value. For a key, that is its last slot.
    pub tree_path: Vec<u32>,
}

impl Model {
    /// Gives each recorded HTTP step the known operation that serves it, and allows its path variables to be mutated.
    pub fn name_steps(&self, seed: &mut Sequence) {
        for step in seed.steps.iter_mut().filter(|step| step.protocol == ProtocolId::Http) {
            let Some(id) = self.route(&step.request, self.id_of(&step.operation)) else { continue };
            let operation = &self.operations()[id];
            step.operation = operation.name.clone();
            for (index, segment) in operation.segments.iter().enumerate() {
                if segment.variable().is_some()
                    && let Some(Value::Marked(marked)) = request::segment(&step.request, index).cloned()
                    && marked.mark == Mark::Rare
                    && let Some(tree_path) = request::tree_path_of_segment(&step.request, index)
                {
                    step.request.replace_at(&tree_path, marked.value.clone());
                }
            }
        }
    }

    /// Returns the bindings that a sequence's references and shared fresh values suggest.
    pub fn hypotheses(&self, seed: &Sequence) -> Vec<Hypothesis> {
        let mut found = Vec::new();
        for position in 0..seed.steps.len() {
            found.extend(self.key_hypothesis(seed, position));
            self.add_field_hypotheses(seed, position, &mut found);
        }
        found
    }

    fn key_hypothesis(&self, seed: &Sequence, position: usize) -> Option<Hypothesis> {
        let (earlier, step) = (&seed.steps[..position], &seed.steps[position]);
        let resource = &self.resources()[self.addressed_by(self.id_of(&step.operation)?)?];
        let mut sources = Vec::new();
        let mut supplier = None;
        for slot in &resource.key {
            let node = request::segment(&step.request, slot.segment)?;
            let found = self.source_of(node, earlier);
            supplier = found.as_ref().map(|(position, _)| *position);
            sources.push(found.map_or_else(|| Source::Constant(node.to_text()), |(_, source)| source));
        }
        let supplier = supplier?;
        let affinity =
            rank::affinity(&self.operations()[self.id_of(&earlier[supplier].operation)?], resource);
        let binding = Binding { affinity, ..Binding::new(Target::Key(resource.shape.clone()), sources) };
        let tree_path = request::tree_path_of_segment(&step.request, resource.key.last()?.segment)?;
        Some(Hypothesis { binding, consumer: position, supplier, tree_path })
    }

    fn add_field_hypotheses(&self, seed: &Sequence, position: usize, found: &mut Vec<Hypothesis>) {
        let (earlier, step) = (&seed.steps[..position], &seed.steps[position]);
        let mut part = None;
        step.request.walk(|node, place| {
            if place.path.len() == 1 {
                let has_key = |part: &RequestPart| place.key.is_some_and(|key| key == part.name());
                part = [RequestPart::Query, RequestPart::Body].into_iter().find(has_key);
                return if part.is_some() { Descend::Yes } else { Descend::No };
            }
            if !matches!(node.outer_mark(), Some(Mark::Reference(_) | Mark::Fresh)) {
                return Descend::Yes;
            }
            if let Some(part) = part
                && let Some(name) = place.key
                && let Some((supplier, source)) = self.source_of(node, earlier)
            {
                let target = Target::Field { operation: step.operation.clone(), part, name: name.clone() };
                found.push(Hypothesis {
                    binding: Binding::new(target, vec![source]),
                    consumer: position,
                    supplier,
                    tree_path: place.path.to_vec(),
                });
            }
            Descend::No
        });
    }

    /// Returns the position of the step that supplies a node's value, and the source in that step. A credential
    /// identifies no object, so it has no source.
    fn source_of(&self, node: &Value, earlier: &[Step]) -> Option<(usize, Source)> {
        if *node.bytes() == *MASK.as_bytes() {
            return None;
        }
        let position = *request::suppliers(node, earlier).first()?;
        let supplier = &earlier[position];
        let place = match request::reference(node) {
            Some(reference) => Place::Response(reference.hops.clone()),
            None => self.place_of_fresh(supplier, &node.to_text())?,
        };
        Some((position, Source::Exchange { operation: supplier.operation.clone(), place }))
    }

    fn place_of_fresh(&self, step: &Step, value: &Text) -> Option<Place> {
        let operation = &self.operations()[self.id_of(&step.operation)?];
        let mut names = request::path_fields(operation);
        step.request.walk(|node, place| {
            if node.has_mark(&Mark::Fresh)
                && let Some(key) = place.key
            {
                names.extend([(RequestPart::Body, key.clone()), (RequestPart::Query, key.clone())]);
            }
            Descend::Yes
        });
        let holds_value = |(part, name): &(RequestPart, Text)| {
            request::node(&step.request, operation, *part, name).is_some_and(|node| node.to_text() == *value)
        };
        names.into_iter().find(holds_value).map(|(part, name)| Place::Request(part, name))
    }
}
