//! Finds the subtypes of each schema that has a `discriminator`: those in its `mapping`, and those that extend it
//! with `allOf`. Afterwards the mapping holds the tag of every subtype.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use spanfuzz_ir::Text;

use super::Reader;
use super::schemas::MAX_LISTED;
use crate::schema::{Discriminator, Schema, SchemaId};

/// Extensions with which a subtype states its own tag, since Swagger 2.0 has no `mapping`.
const TAG_KEYS: [&str; 2] = ["x-discriminator-value", "x-ms-discriminator-value"];

impl Reader<'_> {
    /// Must be called after all the schemas that operations refer to have been read.
    pub(super) fn link_subtypes(&mut self) {
        if self.discriminated.is_empty() {
            return;
        }
        let mut children: HashMap<SchemaId, Vec<(Text, SchemaId)>> = HashMap::new();
        for (tag, child) in self.extending_schemas() {
            for &ancestor in &self.schemas.merged(&[child], None).all_of {
                if ancestor != child && self.schemas.get(ancestor).discriminator.is_some() {
                    children.entry(ancestor).or_default().push((tag.clone(), child));
                }
            }
        }
        for (parent, _) in std::mem::take(&mut self.discriminated) {
            self.set_subtypes(parent, children.remove(&parent).unwrap_or_default());
        }
    }

    /// Reads the named schemas that have an `allOf`, even if no operation refers to them. Returns each with its tag.
    fn extending_schemas(&mut self) -> Vec<(Text, SchemaId)> {
        let files: BTreeSet<usize> = self.discriminated.iter().map(|(_, file)| *file).chain([0]).collect();
        let mut found = Vec::new();
        for file in files {
            for section in ["#/components/schemas", "#/definitions", "#"] {
                let section = self.files.resolve(file, section).unwrap_or_default();
                for (name, node) in section.entries() {
                    let node = self.files.follow(node).unwrap_or_default();
                    if node.find("allOf").is_some() {
                        let tag = TAG_KEYS.iter().find_map(|key| node.text(key)).unwrap_or(name.clone());
                        found.push((tag, self.schema(node)));
                    }
                }
            }
        }
        self.read_schemas();
        found
    }

    fn set_subtypes(&mut self, parent: SchemaId, children: Vec<(Text, SchemaId)>) {
        let Some(stated) = self.schemas.get(parent).discriminator.clone() else { return };
        let mut mapping = stated.mapping.clone();
        for (_, target) in &mut mapping {
            // A parent is merged into all its subtypes, so its own tag needs a separate schema.
            if *target == parent {
                *target = self.schemas.add(Schema { all_of: vec![parent], ..Schema::default() });
            }
        }
        for (tag, child) in children.into_iter().take(MAX_LISTED) {
            if mapping.iter().all(|(_, target)| *target != child) {
                mapping.push((tag, child));
            }
        }
        let schema = self.schemas.get_mut(parent);
        if schema.unions.is_empty() && !mapping.is_empty() {
            schema.subtypes = Some(mapping.iter().map(|(_, target)| *target).collect());
        }
        schema.discriminator = Some(Arc::new(Discriminator { property: stated.property.clone(), mapping }));
    }
}
