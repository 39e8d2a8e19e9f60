//! The registry that runs the oracles.

use std::sync::Arc;

use spanfuzz_ir::Sequence;
use spanfuzz_observation::{EdgeTable, Finding, FindingKind, Observation};

use crate::rest::{RestCall, SeedStep};
use crate::site::VaryingTokens;
use crate::{Activation, Config, Error, Fault, Oracle, Run, builtin, config, silence};

/// The most probes that one oracle may make for one step of a seed.
const MAX_PROBES: usize = 96;

/// The registered oracles and the user's `[[silence]]` rules. Clones share both, and what has been learned about
/// request IDs.
///
/// The default has the built-in oracles, with no user rules and every checker disabled.
#[derive(Clone)]
pub struct Oracles {
    registered: Arc<Vec<Registration>>,
    silence: Arc<[silence::Rule]>,
    varying: Arc<VaryingTokens>,
}

#[derive(Clone)]
struct Registration {
    oracle: Arc<dyn Oracle>,
    is_enabled: bool,
}

/// The probes that one oracle made for one step of a seed.
pub struct Probes {
    pub oracle: &'static str,
    pub sequences: Vec<Sequence>,
}

impl Default for Oracles {
    fn default() -> Self {
        let mut oracles =
            Self { registered: Arc::default(), silence: Arc::default(), varying: Arc::default() };
        builtin::register(&mut oracles);
        oracles
    }
}

impl Oracles {
    /// Returns the built-in oracles with the user's rules.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let mut oracles = Self::default();
        oracles.configure(config)?;
        Ok(oracles)
    }

    /// Adds an oracle, or replaces the one with the same name.
    pub fn register(&mut self, oracle: impl Oracle) {
        let is_enabled = oracle.activation() == Activation::Always;
        let registered = Arc::make_mut(&mut self.registered);
        match registered.iter_mut().find(|old| old.oracle.name() == oracle.name()) {
            Some(old) => {
                *old = Registration { oracle: Arc::new(oracle), is_enabled: is_enabled || old.is_enabled }
            }
            None => registered.push(Registration { oracle: Arc::new(oracle), is_enabled }),
        }
    }

    /// Applies the user's rules. Register custom oracles first, so that `[[silence]]` can name their kinds.
    pub fn configure(&mut self, config: &Config) -> Result<(), Error> {
        builtin::configure(self, config)?;
        let kinds: Vec<_> = self.registered.iter().flat_map(|entry| entry.oracle.kinds()).collect();
        self.silence =
            config::compile("silence", &config.silence, |rule| silence::Rule::new(rule, &kinds))?.into();
        Ok(())
    }

    /// Returns the names of the oracles with this activation. Those of `OnRequest` are for the help of `--check`.
    pub fn names(&self, activation: Activation) -> Vec<&'static str> {
        let matching = self.registered.iter().filter(|entry| entry.oracle.activation() == activation);
        matching.map(|entry| entry.oracle.name()).collect()
    }

    /// Enables the checkers that `--check` names, and those that a second user enables. Each element of `names` may
    /// be a comma-separated list.
    pub fn enable_checks(&mut self, names: &[String], has_second_user: bool) -> Result<(), String> {
        let with_second_user = self.names(Activation::WithSecondUser);
        let known = [self.names(Activation::OnRequest), with_second_user.clone()].concat();
        let names: Vec<&str> = names.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
        for name in &names {
            if !known.contains(name) {
                return Err(format!("unknown check `{name}`\nGive any of {}.", known.join(", ")));
            }
            if with_second_user.contains(name) && !has_second_user {
                let fix = "Give its credentials in [auth.second].";
                return Err(format!("the check `{name}` needs a second user\n{fix}"));
            }
        }
        for entry in Arc::make_mut(&mut self.registered) {
            let name = entry.oracle.name();
            entry.is_enabled |=
                names.contains(&name) || (has_second_user && with_second_user.contains(&name));
        }
        Ok(())
    }

    /// Enables the oracle that reports this kind, as a replay must for each of its findings.
    pub fn enable(&mut self, kind: &FindingKind) {
        for entry in Arc::make_mut(&mut self.registered) {
            entry.is_enabled |= entry.oracle.kinds().contains(kind);
        }
    }

    /// Returns whether an enabled oracle reports this kind.
    pub fn is_enabled(&self, kind: &FindingKind) -> bool {
        self.reporter(kind).is_some_and(|entry| entry.is_enabled)
    }

    /// Returns whether this kind comes from a checker, enabled or not.
    pub fn is_check(&self, kind: &FindingKind) -> bool {
        self.reporter(kind).is_some_and(|entry| entry.oracle.activation() != Activation::Always)
    }

    pub fn wants_payloads(&self) -> bool {
        self.enabled().any(Oracle::wants_payloads)
    }

    pub fn makes_probes(&self) -> bool {
        self.enabled().any(Oracle::makes_probes)
    }

    /// Returns the faults of a run that are not silenced, without duplicates, in the order of their steps.
    pub fn faults(&self, run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
        let mut faults = self.all_faults(run, edges);
        faults.retain(|fault| !self.silences(fault));
        faults
    }

    /// Like [`faults`](Self::faults), but includes the silenced ones.
    pub fn all_faults(&self, run: &Observation, edges: &EdgeTable) -> Vec<Fault> {
        let view = Run::new(&run.exchanges, edges);
        let mut symptoms = Vec::new();
        for oracle in self.enabled() {
            symptoms.extend(oracle.examine(&view));
        }
        let mut faults: Vec<Fault> = Vec::new();
        for exchange in &run.exchanges {
            for symptom in symptoms.extract_if(.., |symptom| symptom.step == exchange.step.id) {
                let service = symptom.service.map(|service| edges.name(service).to_string());
                let fault = Fault::new(symptom, service, exchange, &self.varying);
                if faults.iter().all(|other| other.signature.id != fault.signature.id) {
                    faults.push(fault);
                }
            }
        }
        faults
    }

    /// Learns which tokens of an error are different every time, such as a request ID, and leaves them out of IDs
    /// from now on. `repeats` are the faults of three runs of the same sequence.
    pub fn learn_from_repeats(&self, repeats: [&Fault; 3]) {
        if let [Some(first), Some(second), Some(third)] = repeats.map(|fault| fault.worded.as_ref()) {
            self.varying.learn([&first.wording, &second.wording, &third.wording]);
        }
    }

    pub fn silences(&self, fault: &Fault) -> bool {
        self.silence.iter().any(|rule| rule.matches(fault))
    }

    /// Returns the probes for the step at `position` of a seed, from each oracle that has any.
    ///
    /// `run` is a run of that seed. Each of the `examples` ends in a successful request of its operation.
    pub fn probes(
        &self,
        seed: &Sequence,
        run: &Observation,
        position: usize,
        examples: &[&Sequence],
    ) -> Vec<Probes> {
        let calls = RestCall::all(&run.exchanges);
        let Some(step) = SeedStep::new(seed, &calls, position, examples) else { return Vec::new() };
        let mut probes = Vec::new();
        for oracle in self.enabled() {
            let mut sequences = oracle.probes(&step);
            sequences.truncate(MAX_PROBES);
            if !sequences.is_empty() {
                probes.push(Probes { oracle: oracle.name(), sequences });
            }
        }
        probes
    }

    /// Fails if these oracles could not detect the finding again. A replay must then not call it fixed. The error
    /// gives the cause, and the fix on a second line.
    pub fn check_replayable(&self, finding: &Finding) -> Result<(), String> {
        match self.reporter(&finding.kind) {
            Some(Registration { oracle, is_enabled: true }) => oracle.check_replayable(finding),
            Some(Registration { oracle, .. }) => {
                Err(format!("the check that found it is not enabled\nGive --check {}.", oracle.name()))
            }
            None => Err(format!(
                "no oracle reports the kind `{}`\nReplay it with the program that found it.",
                finding.kind
            )),
        }
    }

    fn enabled(&self) -> impl Iterator<Item = &dyn Oracle> {
        self.registered.iter().filter(|entry| entry.is_enabled).map(|entry| &*entry.oracle)
    }

    fn reporter(&self, kind: &FindingKind) -> Option<&Registration> {
        self.registered.iter().find(|entry| entry.oracle.kinds().contains(kind))
    }
}
