// SHIM: this whole file.
use crate::Oracles;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{FindingKind, Observation};

pub(crate) fn static_name(kind: &FindingKind) -> &'static str {
    let names = "death panic fatal-log hang dropped inconsistency server-error failed-call error-code error-log slow use-after-delete refused-write wrong-parent second-user schema";
    names.split(' ').find(|name| *name == kind.name()).unwrap_or("custom")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Check(&'static str);

const CHECKS: [&str; 5] = ["use-after-delete", "refused-write", "wrong-parent", "second-user", "schema"];

pub struct Checks(Vec<Check>);

impl Checks {
    pub fn on(&self) -> &[Check] {
        &self.0
    }

    pub fn probes(
        check: Check,
        (seed, run): (&Sequence, &Observation),
        position: usize,
        examples: &[&Sequence],
    ) -> Vec<Sequence> {
        let mut oracles = Oracles::default();
        oracles.enable(&check.0.into());
        oracles.probes(seed, run, position, examples).pop().map(|it| it.sequences).unwrap_or_default()
    }
}

impl Oracles {
    pub fn checks(&self) -> Checks {
        Checks(CHECKS.into_iter().filter(|name| self.is_enabled(&(*name).into())).map(Check).collect())
    }
}
