//! Keeps the uses of a fresh value equal when a mutator changes its stored form.

use spanfuzz_ir::{Descend, Mark, Sequence, Text, Value};

use crate::Site;

/// The first occurrence of a fresh value in a sequence, as it was before a mutation.
pub struct Origin {
    step: usize,
    /// The tree path of its mark.
    path: Vec<u32>,
    recorded: Text,
}

impl Origin {
    /// Returns the origin that contains a site. A later use has none, because a change to it is meant to address
    /// another object.
    pub fn above(site: &Site, sequence: &Sequence) -> Option<Self> {
        let request = &sequence.steps[site.step].request;
        let mut paths = (0..site.path.len()).map(|depth| &site.path[..depth]);
        let path = paths.find(|path| request.at(path).is_some_and(|node| node.has_mark(&Mark::Fresh)))?;
        let recorded = request.at(path)?.to_text();
        let mut earlier = sequence.steps[..site.step].iter().flat_map(|step| step.fresh_values());
        if earlier.any(|value| *value.bytes() == *recorded) {
            return None;
        }
        Some(Self { step: site.step, path: path.to_vec(), recorded })
    }

    /// Copies the value's new form to its uses in later steps.
    pub fn update_uses(&self, sequence: &mut Sequence) {
        let Some(changed) = sequence.steps[self.step].request.at(&self.path) else { return };
        let changed = changed.bare().clone();
        for step in &mut sequence.steps[self.step + 1..] {
            step.request.clone().walk(|node, place| {
                if !node.has_mark(&Mark::Fresh) || *node.bytes() != *self.recorded {
                    return Descend::Yes;
                }
                // The use keeps its own marks.
                let mut path = place.path.to_vec();
                while let Some(Value::Marked(_)) = step.request.at(&path) {
                    path.push(0);
                }
                step.request.replace_at(&path, changed.clone());
                Descend::No
            });
        }
    }
}
