//! What recorded traffic, or a sequence made from a gRPC schema, suggests about an API.

use spanfuzz_ir::{Descend, MASK, Mark, ProtocolId, Sequence, Step, Text, Value};

use crate::{Binding, Model, Place, RequestPart, Source, Target, rank, request};

/// A binding that a sequence uses, and that an experiment can confirm.
#[derive(Clone, Debug)]
pub struct Hypothesis {
    pub binding: Binding,
    /// The position of the step that uses the value, and that of the step that supplies it.
    pub user: usize,
    pub supplier: usize,
    /// The way to the node that takes the value: of a key, its last slot.
    pub way: Vec<u32>,
}

impl Model {
    /// Names each recorded HTTP step after the known operation that serves it, and lets its variables be mutated.
    pub fn name_steps(&self, seed: &mut Sequence) {
        for step in seed.steps.iter_mut().filter(|step| step.protocol == ProtocolId::Http) {
            let Some(id) = self.route(&step.request, self.id_of(&step.operation)) else { continue };
            let operation = &self.operations()[id];
            step.operation = operation.name.clone();
            for (index, segment) in operation.segments.iter().enumerate() {
                if segment.variable().is_some()
                    && let Some(Value::Marked(marked)) = request::segment(&step.request, index).cloned()
                    && marked.mark == Mark::Rare
                    && let Some(way) = request::way_to_segment(&step.request, index)
                    && let Some(node) = step.request.edit(&way)
                {
                    *node = marked.value.clone();
                }
            }
        }
    }

    /// The bindings that a sequence's references and shared fresh values suggest.
    pub fn hypotheses(&self, seed: &Sequence) -> Vec<Hypothesis> {
        let mut found = Vec::new();
        for position in 0..seed.steps.len() {
            found.extend(self.key_hypothesis(seed, position));
            self.add_field_hypotheses(seed, position, &mut found);
        }
        found
    }

    fn key_hypothesis(&self, seed: &Sequence, user: usize) -> Option<Hypothesis> {
        let (earlier, step) = (&seed.steps[..user], &seed.steps[user]);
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
        let way = request::way_to_segment(&step.request, resource.key.last()?.segment)?;
        Some(Hypothesis { binding, user, supplier, way })
    }

    fn add_field_hypotheses(&self, seed: &Sequence, user: usize, found: &mut Vec<Hypothesis>) {
        let (earlier, step) = (&seed.steps[..user], &seed.steps[user]);
        let mut part = None;
        step.request.walk(|node, place| {
            if place.path.len() == 1 {
                let is_it = |part: &RequestPart| place.key.is_some_and(|key| key == part.name());
                part = [RequestPart::Query, RequestPart::Body].into_iter().find(is_it);
                return if part.is_some() { Descend::Yes } else { Descend::No };
            }
            if !matches!(node, Value::Marked(it) if matches!(it.mark, Mark::Reference(_) | Mark::Fresh)) {
                return Descend::Yes;
            }
            if let (Some(part), Some(name), Some((supplier, source))) =
                (part, place.key, self.source_of(node, earlier))
            {
                let target = Target::Field { operation: step.operation.clone(), part, name: name.clone() };
                found.push(Hypothesis {
                    binding: Binding::new(target, vec![source]),
                    user,
                    supplier,
                    way: place.path.to_vec(),
                });
            }
            Descend::No
        });
    }

    /// Where a node's value comes from, and the position of that step. A credential names no object.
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
        let mut names: Vec<(RequestPart, Text)> = Vec::new();
        for segment in &operation.segments {
            names.extend(segment.variable().map(|variable| (RequestPart::Path, variable.name.into())));
        }
        step.request.walk(|node, place| {
            if let Some(key) = place.key.filter(|_| node.has_mark(&Mark::Fresh)) {
                names.extend([(RequestPart::Body, key.clone()), (RequestPart::Query, key.clone())]);
            }
            Descend::Yes
        });
        let holds_it = |(part, name): &(RequestPart, Text)| {
            request::node(&step.request, operation, *part, name).is_some_and(|node| node.to_text() == *value)
        };
        names.into_iter().find(holds_it).map(|(part, name)| Place::Request(part, name))
    }
}
