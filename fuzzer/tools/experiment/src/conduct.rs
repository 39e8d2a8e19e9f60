//! Runs the trials that the out folder lacks, in rounds: each arm has had its nth trial before any has the next.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::cell::Cell;
use crate::folder::{self, Folder};
use crate::plan::known;
use crate::trial::{self, Order};
use crate::{Error, Plan, Record, Resolve, Results, require};

const TICK: Duration = Duration::from_secs(1);

/// Which part of a plan to run, and how. No names stand for all.
#[derive(Default)]
pub struct Choice {
    pub targets: Vec<String>,
    pub arms: Vec<String>,
    pub redo: bool,
    pub keep: bool,
}

pub enum Event<'a> {
    Building(&'a str),
    Note(String),
    /// Once a second. The time left is unknown until a trial with a budget of requests has ended.
    Running {
        target: &'a str,
        arm: &'a str,
        place: (usize, usize),
        left: Option<Duration>,
    },
    Ended {
        record: &'a Record,
        place: (usize, usize),
        left: Option<Duration>,
    },
}

pub struct Experiment {
    plan: Plan,
    choice: Choice,
    cells: Vec<Cell>,
    folder: Folder,
    resolve: Resolve,
    locks: [File; 2],
    /// A link to this binary, which a rebuild in the middle of the experiment does not change.
    spanfuzz: PathBuf,
}

impl Experiment {
    /// Checks all that can be checked without running anything. The plan's folder becomes the current one.
    pub fn open(plan: Plan, choice: Choice, out: &Path, resolve: Resolve) -> Result<Self, Error> {
        plan.check()?;
        choice.targets.iter().try_for_each(|name| known("target", name, &plan.target_names()))?;
        choice.arms.iter().try_for_each(|name| known("arm", name, &plan.arm_names()))?;
        let is_among = |name, names: &[String]| names.is_empty() || names.contains(name);
        let mut cells = Vec::new();
        for target in plan.targets.iter().filter(|target| is_among(&target.name, &choice.targets)) {
            let arms =
                plan.arms.iter().filter(|arm| arm.applies_to(target) && is_among(&arm.name, &choice.arms));
            cells.extend(arms.map(|arm| Cell::new(&plan, target, arm)));
        }
        require(!cells.is_empty(), || "none of these arms applies to any of these targets".into())?;

        let folder = Folder(std::path::absolute(out).map_err(Error::at(out))?);
        std::env::set_current_dir(Path::new(".").join(&plan.folder)).map_err(Error::at(&plan.folder))?;
        cells.iter().try_for_each(|cell| cell.inputs(resolve).map(drop))?;
        let locks = folder.lock()?;
        let spanfuzz = folder.0.join(".bin/spanfuzz");
        link_binary(&spanfuzz).map_err(Error::at(&spanfuzz))?;
        Ok(Self { plan, choice, cells, folder, resolve, locks, spanfuzz })
    }

    /// Whether it came to its end. The results are written after every trial.
    pub fn run(&mut self, show: &mut dyn FnMut(Event)) -> Result<bool, Error> {
        self.build(show)?;
        self.cells.iter_mut().try_for_each(|cell| cell.seal(self.resolve, &self.spanfuzz))?;
        let mut records = self.folder.records()?;
        if self.choice.redo {
            records.retain(|record| !self.cells.iter().any(|cell| is_of(record, cell)));
        }
        self.cells.iter().try_for_each(|cell| self.check_unchanged(cell, &records, show))?;
        if self.choice.redo {
            self.cells
                .iter()
                .try_for_each(|cell| self.folder.set_aside(&cell.target.name, &cell.arm.name))?;
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(Error::at(&self.folder.0))?.block_on(self.run_missing(records, show))
    }

    fn build(&self, show: &mut dyn FnMut(Event)) -> Result<(), Error> {
        let mut built = BTreeSet::new();
        let builds = self
            .cells
            .iter()
            .flat_map(|Cell { target, arm, .. }| [(&target.name, &target.build), (&arm.name, &arm.build)]);
        for (name, script) in builds.filter_map(|(name, script)| Some((name, script.as_ref()?))) {
            if built.insert(script) {
                show(Event::Building(name));
                let mut command = std::process::Command::new("sh");
                command.args(["-c", script]).env("SPANFUZZ", &self.spanfuzz);
                match command.stdin(Stdio::null()).stdout(io::stderr()).status() {
                    Ok(status) if status.success() => {}
                    Ok(status) => return Err(Error::Build(name.clone(), status.to_string())),
                    Err(error) => return Err(Error::Build(name.clone(), error.to_string())),
                }
            }
        }
        Ok(())
    }

    fn check_unchanged(
        &self,
        cell: &Cell,
        records: &[Record],
        show: &mut dyn FnMut(Event),
    ) -> Result<(), Error> {
        let (target, arm, now) = (&cell.target.name, &cell.arm.name, &cell.digests);
        let changed = |what, flags: String| {
            let fix = format!("Give another --out, or set those trials aside with {flags} --redo.");
            Err(Error::Changed { what, folder: self.folder.0.clone(), fix })
        };
        if records.iter().any(|old| old.target == *target && old.digests.target != now.target) {
            let what = format!("the budget, the plan's seed or cores, or target {target}");
            return changed(what, format!("--target {target}"));
        }
        let own = || records.iter().filter(|old| is_of(old, cell));
        if own().any(|old| old.digests.arm != now.arm) {
            return changed(format!("arm {arm}"), format!("--arm {arm}"));
        }
        if own().any(|old| old.digests.binary != now.binary) {
            if (1..=self.plan.trials()).any(|number| own().all(|old| old.number != number)) {
                return changed(format!("the binary of arm {arm}"), format!("--arm {arm}"));
            }
            show(Event::Note(format!(
                "the trials of {arm} on {target} are of another build; --redo runs them again"
            )));
        }
        Ok(())
    }

    async fn run_missing(
        &self,
        mut records: Vec<Record>,
        show: &mut dyn FnMut(Event<'_>),
    ) -> Result<bool, Error> {
        let mut interrupted = pin!(trial::interruption().map_err(Error::at(&self.folder.0))?);
        let mut missing = rounds(&self.cells, self.plan.trials(), self.plan.seed);
        let all = missing.len();
        missing.retain(|&(cell, number)| !records.iter().any(|old| is_of(old, cell) && old.number == number));

        let began = Instant::now();
        for (done, &(cell, number)) in missing.iter().enumerate() {
            let (target, arm) = (cell.target.name.as_str(), cell.arm.name.as_str());
            let (to_go, since) = (missing.len() - done, Instant::now());
            let place = (all - to_go + 1, all);
            let each = began.elapsed().checked_div(done as u32).or(self.plan.time);
            let mut tick = || {
                let left = each.map(|each| each * to_go as u32 - since.elapsed().min(each));
                show(Event::Running { target, arm, place, left });
            };
            let Some(record) = self.run_trial(cell, number, &mut tick, interrupted.as_mut()).await? else {
                return Ok(false);
            };
            let left = began.elapsed() / (done as u32 + 1) * (to_go as u32 - 1);
            show(Event::Ended { record: &record, place, left: Some(left) });
            records.push(record);
            Results::new(&self.plan, &records, self.folder.replaced_trials()).write(&self.folder.0)?;
        }
        Ok(true)
    }

    /// Nothing if it was interrupted.
    async fn run_trial(
        &self,
        cell: &Cell,
        number: u32,
        tick: &mut dyn FnMut(),
        mut interrupted: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Option<Record>, Error> {
        let folder = self.folder.trial(&cell.target.name, &cell.arm.name, number);
        let (spanfuzz, keep) = (self.spanfuzz.clone(), self.choice.keep);
        let order = Order { cell: cell.clone(), number, folder: folder.clone(), spanfuzz, keep };
        let mut process = self.launch(&order).await.map_err(Error::at(&folder))?;
        // The trial stops its services and ends when this pipe closes, as it also does if we are killed.
        let lifeline = process.stdin.take();
        let mut ticks = tokio::time::interval(TICK);
        let status = loop {
            tokio::select! {
                biased;
                () = &mut interrupted => {
                    drop(lifeline);
                    let _ = process.wait().await;
                    return Ok(None);
                }
                status = process.wait() => break status.map_err(Error::at(&folder))?,
                _ = ticks.tick() => tick(),
            }
        };
        if !status.success() {
            let failure = Some(format!("the trial's own process ended with {status}"));
            folder::write_record(&folder, &Record { failure, ..order.blank_record() })?;
        }
        // A trial that was itself told to stop leaves none.
        Ok(folder::read_record(&folder).ok())
    }

    async fn launch(&self, order: &Order) -> io::Result<tokio::process::Child> {
        let _ = fs::remove_dir_all(&order.folder);
        fs::create_dir_all(&order.folder)?;
        let mut command = Command::new(&self.spanfuzz);
        command.arg(trial::COMMAND).process_group(0).stdin(Stdio::piped()).stdout(self.locks[1].try_clone()?);
        let mut process = command.spawn()?;
        if let Some(input) = &mut process.stdin {
            input.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await?;
        }
        Ok(process)
    }
}

impl Drop for Experiment {
    fn drop(&mut self) {
        let _ = self.spanfuzz.parent().map(fs::remove_dir_all);
    }
}

fn is_of(record: &Record, cell: &Cell) -> bool {
    record.target == cell.target.name && record.arm == cell.arm.name
}

/// Every round has another order, so that no arm always follows the same one.
fn rounds<T>(cells: &[T], trials: u32, seed: u64) -> Vec<(&T, u32)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let round = |number| {
        let mut round: Vec<_> = cells.iter().map(|cell| (cell, number)).collect();
        rng.shuffle(&mut round);
        round
    };
    (1..=trials).flat_map(round).collect()
}

fn link_binary(link: &Path) -> io::Result<()> {
    let _ = fs::remove_file(link);
    link.parent().map_or(Ok(()), fs::create_dir_all)?;
    let binary = std::env::current_exe()?;
    fs::hard_link(binary, link).or_else(|_| fs::copy("/proc/self/exe", link).map(drop))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_has_every_arm_once_in_a_new_order() {
        let order = rounds(&['a', 'b', 'c', 'd'], 10, 0);
        let mut orders = BTreeSet::new();
        for (number, round) in (1..).zip(order.chunks(4)) {
            assert!(round.iter().all(|trial| trial.1 == number));
            assert_eq!(round.iter().collect::<BTreeSet<_>>().len(), 4);
            orders.insert(round.iter().map(|trial| trial.0).collect::<String>());
        }
        assert!(orders.len() > 4);
    }
}
