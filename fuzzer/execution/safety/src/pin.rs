//! `--pin`: fields whose value is never changed.

use std::str::FromStr;

use spanfuzz_api::{Kind, OperationInfo, Segment};
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Descend, Mark, Operation, Part, Sequence, Text, Value};

/// `NAME`, or `NAME=VALUE`.
#[derive(Clone)]
pub struct Pin {
    pub name: String,
    /// The name without case or punctuation, so that `tenant_id` also matches `tenantId`.
    normalized: String,
    pub(crate) value: Option<Text>,
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let normalized = squashed(name.as_bytes());
        if normalized.is_empty() {
            return Err("a --pin has no name\nGive one such as --pin tenant_id or --pin tenant_id=7.".into());
        }
        Ok(Self { name: name.into(), normalized, value: value.map(Text::from) })
    }
}

impl Pin {
    pub(crate) fn matches(&self, normalized_name: &str) -> bool {
        self.normalized == normalized_name
    }

    /// Whether it matches a variable of a path. Both `tenant` and `tenant_id` match the 7 in `/tenants/7`.
    pub(crate) fn matches_segment(&self, variable: &str, kind: Kind) -> bool {
        Kind::of(self.normalized.strip_suffix("id").unwrap_or(&self.normalized)) == kind
            || (self.normalized != "id" && self.matches(&squashed(variable.as_bytes())))
    }

    pub fn value(&self) -> Option<&Text> {
        self.value.as_ref()
    }

    /// Returns the positions of the values that it applies to, in a request of this operation.
    pub fn positions(&self, operation: &Operation, request: &Value) -> Vec<Vec<u32>> {
        let mut positions = Vec::new();
        request.walk(|node, place| {
            if let Value::List(_) = node
                && Part::containing(request, place.path) == Some(Part::Path)
            {
                for (index, segment) in (0..).zip(&OperationInfo::parse(operation).segments) {
                    if matches!(segment, Segment::Variable { text, kind } if self.matches_segment(text, *kind)) {
                        positions.push([place.path, &[index]].concat());
                    }
                }
                return Descend::No;
            }
            let is_value = place.path.len() > 1 && !matches!(node.bare(), Value::List(_) | Value::Map(_));
            if is_value && place.key.is_some_and(|key| self.matches(&squashed(key))) {
                positions.push(place.path.to_vec());
                return Descend::No;
            }
            Descend::Yes
        });
        positions
    }

    /// Marks a seed's pinned fields, so that mutators do not waste work on them. The guard enforces the pin anyway.
    pub fn mark(&self, seed: &mut Sequence) {
        for step in &mut seed.steps {
            step.request.clone().walk(|node, place| {
                let is_pinned = place.path.len() > 1
                    && place.key.is_some_and(|key| self.matches(&squashed(key)))
                    && !matches!(node, Value::Marked(marked) if marked.mark == Mark::Secret);
                if !is_pinned {
                    return Descend::Yes;
                }
                step.request.mark(place.path, Mark::Pinned);
                Descend::No
            });
        }
    }
}
