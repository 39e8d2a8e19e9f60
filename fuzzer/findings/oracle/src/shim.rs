// SHIM: this whole file.
#[path = "../../schema/src/lib.rs"]
mod schema;

use crate::Oracles;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Finding, FindingKind, Observation};
use std::{sync::Arc, time::Duration};

pub mod kind {
    pub const DEATH: &str = "death";
    pub const PANIC: &str = "panic";
    pub const FATAL_LOG: &str = "fatal-log";
    pub const HANG: &str = "hang";
    pub const INCONSISTENCY: &str = "inconsistency";
    pub const FAILED_CALL: &str = "failed-call";
    pub const ERROR_CODE: &str = "error-code";
    pub const ERROR_LOG: &str = "error-log";
    pub const SCHEMA: &str = "schema";

    pub fn is_failure(kind: &str) -> bool {
        super::FindingKind::from(kind).is_failure()
    }
}

pub(crate) fn static_name(kind: &FindingKind) -> &'static str {
    let names = "death panic fatal-log hang dropped inconsistency server-error failed-call error-code error-log slow use-after-delete refused-write wrong-parent second-user schema";
    names.split(' ').find(|name| *name == kind.name()).unwrap_or("custom")
}

pub fn time_limit_in(message: &str) -> Option<Duration> {
    let rest = message.strip_prefix("the answer took over ").or(message.strip_prefix("no answer came in "))?;
    rest.split_once(" ms")?.0.parse().ok().map(Duration::from_millis)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Check(&'static str);

const CHECKS: [&str; 5] = ["use-after-delete", "refused-write", "wrong-parent", "second-user", "schema"];

impl std::str::FromStr for Check {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        CHECKS.into_iter().find(|it| *it == name).map(Self).ok_or(name.into())
    }
}

#[derive(Clone, Default)]
pub struct Checks {
    on: Vec<Check>,
    descriptions: Vec<Arc<spanfuzz_openapi::Description>>,
    lacks: bool,
}

impl Checks {
    pub fn new(checks: impl IntoIterator<Item = Check>) -> Self {
        Self { on: checks.into_iter().collect(), ..Self::default() }
    }

    pub fn named(names: &[String], has_second_user: bool) -> Result<Self, String> {
        let mut oracles = Oracles::default().with_checks(Self::default());
        oracles.enable_checks(names, has_second_user)?;
        Ok(oracles.checks())
    }

    pub fn against(self, descriptions: Vec<Arc<spanfuzz_openapi::Description>>) -> Self {
        Self { descriptions, ..self }
    }

    pub fn lack_a_description(&self) -> bool {
        self.lacks
    }

    pub fn on(&self) -> &[Check] {
        &self.on
    }

    pub fn probes(
        check: Check,
        (seed, run): (&Sequence, &Observation),
        position: usize,
        examples: &[&Sequence],
    ) -> Vec<Sequence> {
        let oracles = Oracles::default().with_checks(Self::new([check]));
        oracles.probes(seed, run, position, examples).pop().map(|it| it.sequences).unwrap_or_default()
    }
}

impl Oracles {
    pub fn with_checks(mut self, checks: Checks) -> Self {
        self.register(schema::SchemaCheck::new(checks.descriptions));
        checks.on.iter().for_each(|check| self.enable(&check.0.into()));
        self
    }

    pub fn checks(&self) -> Checks {
        let on = CHECKS.into_iter().filter(|name| self.is_enabled(&(*name).into())).map(Check);
        let lacks = self.is_enabled(&FindingKind::Schema) && !self.can_find("schema", 0);
        Checks { lacks, ..Checks::new(on) }
    }

    pub fn can_find(&self, kind: &str, family: u64) -> bool {
        let finding = Finding { kind: kind.into(), family: format!("{family:016x}"), ..Finding::default() };
        self.check_replayable(&finding).is_ok()
    }
}
