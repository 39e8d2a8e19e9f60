//! The trait that every oracle implements, and the view of a run that it receives.

use std::cell::OnceCell;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{EdgeTable, Exchange, Finding, FindingKind};

use crate::Symptom;
use crate::record::{self, Record};
use crate::rest::{RestCall, SeedStep};

/// Detects faults in a run. Only `name` and `examine` have to be implemented.
pub trait Oracle: Send + Sync + 'static {
    /// A unique name in kebab case. It is also the name in `--check`, and the default kind of the oracle's findings.
    fn name(&self) -> &'static str;

    /// Returns what is wrong with the run.
    ///
    /// This is called for every run, so it should be fast when nothing is wrong. The result must depend only on the
    /// run, because a fault is confirmed, minimised and replayed by examining further runs.
    fn examine(&self, run: &Run) -> Vec<Symptom>;

    /// Every kind that `examine` may report. Replay and `[[silence]]` accept only kinds that some oracle lists.
    fn kinds(&self) -> Vec<FindingKind> {
        vec![self.name().into()]
    }

    fn activation(&self) -> Activation {
        Activation::Always
    }

    /// Returns whether agents must report the bodies of calls and SQL statements, for [`Run::records`].
    fn wants_payloads(&self) -> bool {
        false
    }

    /// Returns whether the campaign should ask for [`probes`](Self::probes), which costs one more run of each seed.
    fn makes_probes(&self) -> bool {
        self.activation() != Activation::Always
    }

    /// Returns sequences that test one step of a seed for the fault. Their runs are examined like any other run.
    fn probes(&self, _step: &SeedStep) -> Vec<Sequence> {
        Vec::new()
    }

    /// Fails if the oracle lacks something that it needs to detect this finding again, so that a replay without a
    /// fault proves nothing. The error gives the cause, and the fix on a second line.
    fn check_replayable(&self, _finding: &Finding) -> Result<(), String> {
        Ok(())
    }
}

/// When an oracle runs. One that does not always run is called a checker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    Always,
    /// It runs if `--check` names it, because a correct service may fail it.
    OnRequest,
    /// It runs if a second user is configured, and cannot run otherwise.
    WithSecondUser,
}

/// One run of a sequence. The decoded views are built on first use and shared by all oracles.
pub struct Run<'a> {
    pub exchanges: &'a [Exchange],
    /// Resolves the services and edges in the traces.
    pub edges: &'a EdgeTable,
    records: OnceCell<Vec<Record<'a>>>,
    rest_calls: OnceCell<Vec<RestCall<'a>>>,
}

impl<'a> Run<'a> {
    pub fn new(exchanges: &'a [Exchange], edges: &'a EdgeTable) -> Self {
        Self { exchanges, edges, records: OnceCell::new(), rest_calls: OnceCell::new() }
    }

    /// The fuzzer's requests, the calls between services and the SQL statements, in the order in which they ended.
    pub fn records(&self) -> &[Record<'a>] {
        self.records.get_or_init(|| record::collect(self.exchanges))
    }

    /// Each exchange as an operation on an object.
    pub fn rest_calls(&self) -> &[RestCall<'a>] {
        self.rest_calls.get_or_init(|| RestCall::all(self.exchanges))
    }
}
