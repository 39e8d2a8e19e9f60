//! Computes the results from the records. The Markdown and HTML show the same tables, and the CSV has the raw figures.

mod csv;
mod html;
mod markdown;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::error::{Error, ensure};
use crate::folder::{self, Folder};
use crate::plan::Plan;
use crate::record::{Fault, Record};
use crate::stats::{ALPHA, RankTest, Sample, holm};

/// How many points a coverage curve has after its start.
const CURVE_POINTS: u32 = 120;

pub struct Results {
    title: String,
    targets: Vec<TargetResults>,
    replaced: usize,
}

struct TargetResults {
    name: String,
    arms: Vec<ArmResults>,
    comparisons: Vec<Comparison>,
}

struct ArmResults {
    name: String,
    /// The arm's index among all arms, so that it has the same colour in every chart.
    index: usize,
    trials: Vec<Record>,
}

/// Compares the final edge counts of two arms, which are given as indices into the target's arms.
struct Comparison {
    first: usize,
    second: usize,
    /// How far the first arm's median is above the second's, as a fraction of the second's.
    lead: f64,
    test: RankTest,
    /// The p-value after Holm's correction.
    corrected: f64,
}

impl Results {
    /// Reads all trials in the folder, including those of arms that the plan no longer has.
    pub fn read(plan: &Plan, out: &Path) -> Result<Self, Error> {
        let folder = Folder(out.into());
        let records = folder.records()?;
        ensure!(!records.is_empty(), "no trial has ended in {}", out.display());
        Ok(Self::new(plan, &records, folder.replaced_trials()))
    }

    /// `replaced` is how many trials `--redo` has set aside.
    pub fn new(plan: &Plan, records: &[Record], replaced: usize) -> Self {
        let arm_names = in_order(plan.arm_names(), records.iter().map(|record| record.arm.as_str()));
        let target_names = in_order(plan.target_names(), records.iter().map(|record| record.target.as_str()));
        let targets = target_names.into_iter().map(|target| {
            let arms = arm_names.iter().enumerate().map(|(index, &name)| {
                let mut trials: Vec<_> = records
                    .iter()
                    .filter(|record| record.target == target && record.arm == name)
                    .cloned()
                    .collect();
                trials.sort_by_key(|trial| trial.number);
                ArmResults { name: name.into(), index, trials }
            });
            TargetResults::new(target, arms.filter(|arm| !arm.trials.is_empty()).collect(), &plan.compare)
        });
        let mut targets: Vec<_> = targets.filter(|target| !target.arms.is_empty()).collect();

        let family: Vec<_> = targets.iter_mut().flat_map(|target| &mut target.comparisons).collect();
        let corrected = holm(&family.iter().map(|comparison| comparison.test.p).collect::<Vec<_>>());
        for (comparison, p) in family.into_iter().zip(corrected) {
            comparison.corrected = p;
        }
        let title = if plan.title.is_empty() { "Experiment" } else { &plan.title };
        Self { title: title.into(), targets, replaced }
    }

    pub fn write(&self, out: &Path) -> Result<(), Error> {
        let pages = [("results.md", markdown::page(self)), ("results.html", html::page(self))];
        for (name, text) in pages.into_iter().chain(csv::files(self)) {
            folder::write(&out.join(name), text.as_bytes())?;
        }
        Ok(())
    }

    pub fn failures(&self) -> usize {
        self.targets.iter().flat_map(TargetResults::trials).filter(|trial| trial.failure.is_some()).count()
    }
}

impl TargetResults {
    fn new(name: &str, mut arms: Vec<ArmResults>, extra_pairs: &[(String, String)]) -> Self {
        locate_faults(&mut arms);
        let index = |name: &String| arms.iter().position(|arm| arm.name == *name);
        let extra_pairs =
            extra_pairs.iter().filter_map(|(first, second)| Some((index(first)?, index(second)?)));
        let mut seen = BTreeSet::new();
        let pairs = (1..arms.len()).map(|second| (0, second)).chain(extra_pairs);
        let mut comparisons = Vec::new();
        for (first, second) in pairs {
            if first != second
                && seen.insert((first.min(second), first.max(second)))
                && let Some(ours) = arms[first].edges()
                && let Some(theirs) = arms[second].edges()
            {
                let lead = (ours.median() - theirs.median()) / theirs.median().max(1.0);
                let test = RankTest::new(&ours, &theirs);
                comparisons.push(Comparison { first, second, lead, test, corrected: 1.0 });
            }
        }
        Self { name: name.into(), comparisons, arms }
    }

    fn trials(&self) -> impl Iterator<Item = &Record> {
        self.arms.iter().flat_map(|arm| &arm.trials)
    }

    /// Returns the time budget, or else the duration of the longest trial.
    fn seconds(&self) -> f64 {
        self.trials().map(|trial| trial.budget_seconds.unwrap_or(trial.seconds)).fold(0.001, f64::max)
    }

    /// Returns each fault with its key. Those that the most trials found come first.
    fn faults(&self) -> Vec<(&str, &Fault)> {
        let mut faults = BTreeMap::new();
        for (key, fault) in self.trials().flat_map(|trial| &trial.faults) {
            faults.entry(key.as_str()).or_insert((0, fault)).0 += 1;
        }
        let mut faults: Vec<_> = faults.into_iter().collect();
        faults.sort_by_key(|&(_, (trials, fault))| (fault.is_finding(), -trials));
        faults.into_iter().map(|(key, (_, fault))| (key, fault)).collect()
    }
}

impl ArmResults {
    /// Takes a figure from every trial whose tool was started. A trial that failed later still counts, because
    /// otherwise an arm would gain by crashing in its worst trials.
    fn sample(&self, figure: impl Fn(&Record) -> Option<f64>) -> Option<Sample> {
        Sample::new(self.trials.iter().filter(|trial| trial.edges().is_some()).filter_map(figure))
    }

    fn edges(&self) -> Option<Sample> {
        self.sample(|trial| Some(trial.edges()? as f64))
    }

    fn curve(&self, end: f64) -> Vec<(f64, Sample)> {
        let times = (0..=CURVE_POINTS).map(|step| end * (f64::from(step) / f64::from(CURVE_POINTS)));
        times.filter_map(|at| Some((at, self.sample(|trial| Some(trial.edges_at(at) as f64))?))).collect()
    }

    /// Returns how long each trial took to reach the other arm's median final edge count.
    fn seconds_to_reach(&self, other: &Self) -> Option<Sample> {
        let goal = other.edges()?.median();
        self.sample(|trial| Some(trial.seconds_to(goal)))
    }

    fn seconds_to_fault(&self, key: &str) -> Option<Sample> {
        self.sample(|trial| Some(trial.faults.get(key).map_or(f64::INFINITY, |fault| fault.seconds)))
    }

    fn is_spanfuzz(&self) -> bool {
        self.trials.iter().any(|trial| !trial.digests.binary.is_empty())
    }
}

impl Comparison {
    fn verdict(&self) -> &'static str {
        if self.corrected >= ALPHA {
            "not significant"
        } else if self.test.a12 > 0.5 {
            "ahead"
        } else {
            "behind"
        }
    }
}

/// A black-box arm cannot locate its findings. Each takes the location of another arm's finding with the same symptom,
/// provided that there is only one such location.
fn locate_faults(arms: &mut [ArmResults]) {
    let mut locations = BTreeMap::<_, BTreeSet<_>>::new();
    let faults = arms.iter().flat_map(|arm| &arm.trials).flat_map(|trial| trial.faults.values());
    for fault in faults.filter(|fault| fault.is_located) {
        locations.entry(fault.symptom.clone()).or_default().insert(fault.title.clone());
    }
    for trial in arms.iter_mut().flat_map(|arm| &mut arm.trials) {
        let mut faults: Vec<_> = std::mem::take(&mut trial.faults).into_iter().collect();
        faults.sort_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
        for (mut key, mut fault) in faults {
            if !fault.is_located
                && let Some(candidates) = locations.get(&fault.symptom)
                && candidates.len() == 1
                && let Some(location) = candidates.first()
            {
                key = location.clone();
                fault.title = location.clone();
            }
            trial.faults.entry(key).or_insert(fault);
        }
    }
}

/// Returns the plan's names in its order, followed by those that only occur in records.
fn in_order<'a>(mut planned: Vec<&'a str>, recorded: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let others: BTreeSet<_> = recorded.filter(|name| !planned.contains(name)).collect();
    planned.extend(others);
    planned
}

#[cfg(test)]
mod tests;
