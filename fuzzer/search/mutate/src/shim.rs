// SHIM: the calls that take no registry.

use std::sync::LazyLock;

use spanfuzz_ir::Sequence;

use crate::mutator::{self, MutatorRegistry};
use crate::{Knowledge, Level, Mutant};

pub struct MutationContext<'a> {
    pub rng: &'a mut fastrand::Rng,
    pub knowledge: &'a Knowledge,
    pub donor: Option<&'a Sequence>,
    pub level: Level,
}

impl MutationContext<'_> {
    fn with_registry(&mut self) -> mutator::MutationContext<'_> {
        static BUILT_IN: LazyLock<MutatorRegistry> = LazyLock::new(MutatorRegistry::default);
        let Self { knowledge, donor, level, .. } = *self;
        mutator::MutationContext { rng: self.rng, knowledge, donor, level, mutators: &BUILT_IN }
    }
}

pub fn havoc(entry: &Sequence, context: &mut MutationContext) -> Option<Mutant> {
    crate::havoc::mutate(entry, &mut context.with_registry())
}

pub fn versify(entry: &Sequence, context: &mut MutationContext) -> Option<Mutant> {
    crate::versify::mutate(entry, &mut context.with_registry())
}
