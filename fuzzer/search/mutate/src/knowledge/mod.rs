//! What a campaign has learned of its target, for the mutators to draw on.

mod dictionary;
mod grammar;
mod heat;
mod pool;
mod records;

use spanfuzz_ir::Sequence;

pub use dictionary::Dictionary;
pub(crate) use dictionary::names_a_host;
pub use grammar::Grammar;
pub use heat::FieldWeights;
pub use pool::Pool;
pub(crate) use pool::{MAX_NODES, size};
pub use records::Records;

use crate::sites;

#[derive(Default)]
pub struct Knowledge {
    pub pool: Pool,
    pub dictionary: Dictionary,
    pub records: Records,
    pub grammar: Grammar,
    pub heat: FieldWeights,
    /// Whether paths that no seed has may be read.
    pub may_roam: bool,
}

impl Knowledge {
    /// A step has killed a service. Its fields that hold what was never accepted are left alone from now on.
    pub fn shun(&mut self, sequence: &Sequence, position: usize) {
        for site in sites(sequence).into_iter().filter(|site| site.step == position) {
            let value = site.value(sequence);
            let is_leaf = value.children().next().is_none();
            if is_leaf && !self.grammar.forms(site.field).is_some_and(|forms| forms.leaves.contains(value)) {
                self.heat.shun(site.field);
            }
        }
    }
}
