//! What the records come to. The Markdown and the HTML show the same tables, and the CSV files have the raw figures.

mod chart;
mod csv;
mod html;
mod markdown;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::folder::{self, Folder};
use crate::stats::{ALPHA, RankTest, Sample, holm};
use crate::{Error, Plan, Record, require};

/// The moments of a curve, after its start.
const STEPS: u32 = 120;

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
    /// Its place among all arms, which gives it one colour in every chart.
    place: usize,
    trials: Vec<Record>,
}

/// Of two arms' final edges. The arms are places in the target's list.
struct Comparison {
    first: usize,
    second: usize,
    /// How much the first's median is above the second's, as a share of that.
    lead: f64,
    test: RankTest,
    corrected: f64,
}

impl Results {
    /// Of all trials in the folder, also of arms that the plan no longer has.
    pub fn read(plan: &Plan, out: &Path) -> Result<Self, Error> {
        let folder = Folder(out.into());
        let records = folder.records()?;
        require(!records.is_empty(), || format!("no trial has ended in {}", out.display()))?;
        Ok(Self::new(plan, &records, folder.replaced_trials()))
    }

    /// `replaced` is how many trials `--redo` has set aside.
    pub fn new(plan: &Plan, records: &[Record], replaced: usize) -> Self {
        let arm_names = in_order(plan.arm_names(), records.iter().map(|record| record.arm.as_str()));
        let target_names = in_order(plan.target_names(), records.iter().map(|record| record.target.as_str()));
        let targets = target_names.into_iter().map(|target| {
            let arms = arm_names.iter().enumerate().map(|(place, &name)| {
                let mut trials: Vec<_> =
                    records.iter().filter(|it| it.target == target && it.arm == name).cloned().collect();
                trials.sort_by_key(|trial| trial.number);
                ArmResults { name: name.into(), place, trials }
            });
            TargetResults::new(target, arms.filter(|arm| !arm.trials.is_empty()).collect(), &plan.compare)
        });
        let mut targets: Vec<_> = targets.filter(|target| !target.arms.is_empty()).collect();

        let mut family: Vec<_> = targets.iter_mut().flat_map(|target| &mut target.comparisons).collect();
        let corrected = holm(&family.iter().map(|comparison| comparison.test.p).collect::<Vec<_>>());
        family.iter_mut().zip(corrected).for_each(|(comparison, p)| comparison.corrected = p);
        let title = if plan.title.is_empty() { "Experiment" } else { &plan.title };
        Self { title: title.into(), targets, replaced }
    }

    pub fn write(&self, out: &Path) -> Result<(), Error> {
        let pages = [("results.md", markdown::page(self)), ("results.html", html::page(self))];
        let mut files = pages.into_iter().chain(csv::files(self));
        files.try_for_each(|(name, text)| folder::write(&out.join(name), text.as_bytes()))
    }

    /// The main tables, for a terminal.
    pub fn digest(&self) -> String {
        markdown::digest(self)
    }

    pub fn failures(&self) -> usize {
        self.targets.iter().flat_map(TargetResults::trials).filter(|trial| trial.failure.is_some()).count()
    }
}

impl TargetResults {
    fn new(name: &str, mut arms: Vec<ArmResults>, more: &[(String, String)]) -> Self {
        locate_faults(&mut arms);
        let place = |name: &String| arms.iter().position(|arm| arm.name == *name);
        let more = more.iter().filter_map(|(first, second)| Some((place(first)?, place(second)?)));
        let mut seen = BTreeSet::new();
        let pairs = (1..arms.len()).map(|second| (0, second)).chain(more);
        let comparisons = pairs.filter(|&(a, b)| a != b && seen.insert((a.min(b), a.max(b))));
        let comparisons = comparisons.filter_map(|(first, second)| {
            let (ours, theirs) = (arms[first].edges()?, arms[second].edges()?);
            let lead = (ours.median() - theirs.median()) / theirs.median().max(1.0);
            Some(Comparison { first, second, lead, test: RankTest::new(&ours, &theirs), corrected: 1.0 })
        });
        Self { name: name.into(), comparisons: comparisons.collect(), arms }
    }

    fn trials(&self) -> impl Iterator<Item = &Record> {
        self.arms.iter().flat_map(|arm| &arm.trials)
    }

    /// The budget, or else the longest trial.
    fn seconds(&self) -> f64 {
        self.trials().map(|trial| trial.budget_seconds.unwrap_or(trial.seconds)).fold(0.001, f64::max)
    }

    /// The title of each fault by its key, the easiest first.
    fn faults(&self) -> Vec<(&str, &str, bool)> {
        let mut faults = BTreeMap::new();
        for (key, fault) in self.trials().flat_map(|trial| &trial.faults) {
            faults.entry(key.as_str()).or_insert((0, fault)).0 += 1;
        }
        let mut faults: Vec<_> = faults.into_iter().collect();
        faults.sort_by_key(|&(_, (trials, fault))| (fault.is_finding(), -trials));
        faults.into_iter().map(|(key, (_, fault))| (key, fault.title.as_str(), fault.is_finding())).collect()
    }
}

impl ArmResults {
    /// Of the trials whose tool was started. One that failed later counts with what it had, or an arm would gain by
    /// crashing on its bad days.
    fn sample(&self, figure: impl Fn(&Record) -> Option<f64>) -> Option<Sample> {
        Sample::new(self.trials.iter().filter(|trial| trial.edges().is_some()).filter_map(figure))
    }

    fn edges(&self) -> Option<Sample> {
        self.sample(|trial| Some(trial.edges()? as f64))
    }

    fn curve(&self, end: f64) -> Vec<(f64, Sample)> {
        let moments = (0..=STEPS).map(|step| end * (f64::from(step) / f64::from(STEPS)));
        moments.filter_map(|at| Some((at, self.sample(|trial| Some(trial.edges_at(at) as f64))?))).collect()
    }

    /// How long each trial took to have the other's median final edges.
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
        match (self.corrected < ALPHA, self.test.a12 > 0.5) {
            (true, true) => "ahead",
            (true, false) => "behind",
            (false, _) => "not significant",
        }
    }
}

/// A black-box arm cannot tell where a fault is. Its finding is that of another arm if only one there looks the same.
fn locate_faults(arms: &mut [ArmResults]) {
    let mut places = BTreeMap::<_, BTreeSet<_>>::new();
    let faults = arms.iter().flat_map(|arm| &arm.trials).flat_map(|trial| trial.faults.values());
    for fault in faults.filter(|fault| fault.is_located) {
        places.entry(fault.symptom.clone()).or_default().insert(fault.title.clone());
    }
    for trial in arms.iter_mut().flat_map(|arm| &mut arm.trials) {
        let mut faults: Vec<_> = std::mem::take(&mut trial.faults).into_iter().collect();
        faults.sort_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
        for (mut key, mut fault) in faults {
            let alike = places.get(&fault.symptom).filter(|places| places.len() == 1 && !fault.is_located);
            if let Some(place) = alike.and_then(BTreeSet::first) {
                (key, fault.title) = (place.clone(), place.clone());
            }
            trial.faults.entry(key).or_insert(fault);
        }
    }
}

fn in_order<'a>(mut planned: Vec<&'a str>, recorded: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let others: BTreeSet<_> = recorded.filter(|name| !planned.contains(name)).collect();
    planned.extend(others);
    planned
}

#[cfg(test)]
mod tests;
