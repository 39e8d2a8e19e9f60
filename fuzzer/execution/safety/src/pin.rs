//! Fields that keep their value.

use std::str::FromStr;

use spanfuzz_api::Kind;
use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Descend, Mark, Sequence, Text, Value};

/// `NAME`, or `NAME=VALUE`.
#[derive(Clone)]
pub struct Pin {
    pub name: String,
    /// The name in any convention.
    plain: String,
    pub(crate) value: Option<Text>,
}

impl FromStr for Pin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        let plain = squashed(name.as_bytes());
        if plain.is_empty() {
            return Err("a --pin has no name\nGive one such as --pin tenant_id or --pin tenant_id=7.".into());
        }
        Ok(Self { name: name.into(), plain, value: value.map(Text::from) })
    }
}

impl Pin {
    pub(crate) fn is_for(&self, squashed: &str) -> bool {
        self.plain == squashed
    }

    /// Whether it is for the segment after a noun, as `tenant` and `tenant_id` are in `/tenants/7`.
    pub(crate) fn is_for_segment(&self, variable: &str, kind: Kind) -> bool {
        Kind::of(self.plain.strip_suffix("id").unwrap_or(&self.plain)) == kind
            || (self.plain != "id" && self.is_for(&squashed(variable.as_bytes())))
    }

    /// Saves mutators the work. The guard holds the pin where they would not see this mark.
    pub fn mark(&self, seed: &mut Sequence) {
        for step in &mut seed.steps {
            step.request.clone().walk(|node, place| {
                let is_pinned = place.path.len() > 1
                    && place.key.is_some_and(|key| self.is_for(&squashed(key)))
                    && !matches!(node, Value::Marked(marked) if marked.mark == Mark::Secret);
                if is_pinned {
                    step.request.mark(place.path, Mark::Pinned);
                }
                if is_pinned { Descend::No } else { Descend::Yes }
            });
        }
    }
}
