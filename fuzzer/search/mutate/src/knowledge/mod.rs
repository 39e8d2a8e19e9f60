//! What a campaign has learned about its target, for use by the mutators.

mod dictionary;
mod grammar;
mod pool;
mod records;
mod requirements;
mod tables;
mod weights;

use spanfuzz_ir::Sequence;

pub use dictionary::Dictionary;
pub(crate) use dictionary::names_host;
pub use grammar::Grammar;
pub use pool::Pool;
pub(crate) use pool::{MAX_NODES, size};
pub(crate) use records::Member;
pub use records::Records;
pub use requirements::Requirements;
pub use tables::{EmptyQuery, Tables, Writer};
pub use weights::FieldWeights;

use crate::sites;

#[derive(Default)]
pub struct Knowledge {
    pub pool: Pool,
    pub dictionary: Dictionary,
    pub records: Records,
    pub grammar: Grammar,
    pub requirements: Requirements,
    pub tables: Tables,
    pub field_weights: FieldWeights,
    /// Whether paths that no seed has may be read.
    pub may_roam: bool,
}

impl Knowledge {
    /// Records that a step has crashed a service. Its fields whose values were never accepted are almost never mutated
    /// from now on.
    pub fn block_fields(&mut self, sequence: &Sequence, position: usize) {
        for site in sites(sequence).into_iter().filter(|site| site.step == position) {
            let value = site.value(sequence);
            let is_leaf = value.children().next().is_none();
            if is_leaf && !self.grammar.forms(site.field).is_some_and(|forms| forms.leaves.contains(value)) {
                self.field_weights.block(site.field);
            }
        }
    }
}
