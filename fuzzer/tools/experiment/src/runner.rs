//! Runs the trials that the out folder lacks. They run in rounds, so every arm finishes trial n before any starts n + 1.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, io};

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::cell::{Cell, Resolve, ResolvedFlags};
use crate::error::{Error, ensure};
use crate::folder::{self, Folder, Locks};
use crate::plan::{Arm, Plan, Target, check_known};
use crate::record::Record;
use crate::results::Results;
use crate::trial::{self, Trial};

const TICK: Duration = Duration::from_secs(1);
const BINARY_FOLDER: &str = ".bin";

/// Which part of a plan to run, and how. An empty list of names selects all.
#[derive(Default)]
pub struct RunOptions {
    pub targets: Vec<String>,
    pub arms: Vec<String>,
    pub redo: bool,
    pub keep: bool,
}

pub enum Event<'a> {
    Building(&'a str),
    Note(String),
    /// This is sent once a second.
    Running(&'a Cell, Progress),
    Ended(&'a Record, Progress),
}

pub struct Progress {
    /// The trial's position among all trials, from 1.
    pub position: usize,
    pub total: usize,
    /// The estimated time left. With a budget of requests, it is unknown until one trial has ended.
    pub left: Option<Duration>,
}

pub struct Experiment<'a> {
    plan: Plan,
    options: RunOptions,
    cells: Vec<Cell>,
    folder: Folder,
    resolve: Box<Resolve<'a>>,
    locks: Locks,
    /// A hard link to this binary, so that rebuilding it during the experiment does not affect the trials.
    spanfuzz: PathBuf,
}

impl<'a> Experiment<'a> {
    /// Checks the plan without running anything, and changes the working directory to the plan's folder. `resolve`
    /// parses flags as `spanfuzz run` would.
    pub fn open(
        plan: Plan,
        options: RunOptions,
        out: &Path,
        resolve: impl Fn(&[String]) -> Result<ResolvedFlags, String> + 'a,
    ) -> Result<Self, Error> {
        plan.check()?;
        check_known("target", &options.targets, &plan.target_names())?;
        check_known("arm", &options.arms, &plan.arm_names())?;
        let is_selected = |name, names: &[String]| names.is_empty() || names.contains(name);
        let mut cells = Vec::new();
        for target in plan.targets.iter().filter(|target| is_selected(&target.name, &options.targets)) {
            let arms = plan
                .arms
                .iter()
                .filter(|arm| arm.applies_to(target) && is_selected(&arm.name, &options.arms));
            cells.extend(arms.map(|arm| Cell::new(&plan, target, arm)));
        }
        ensure!(!cells.is_empty(), "none of these arms applies to any of these targets");

        let folder = Folder(std::path::absolute(out).map_err(Error::at(out))?);
        std::env::set_current_dir(Path::new(".").join(&plan.folder)).map_err(Error::at(&plan.folder))?;
        for cell in &cells {
            cell.check(&resolve)?;
        }
        let locks = folder.lock()?;
        let spanfuzz = folder.0.join(BINARY_FOLDER).join("spanfuzz");
        link_binary(&spanfuzz).map_err(Error::at(&spanfuzz))?;
        Ok(Self { plan, options, cells, folder, resolve: Box::new(resolve), locks, spanfuzz })
    }

    /// Returns false if the experiment was interrupted. The results are written after every trial.
    pub fn run(&mut self, on_event: &mut dyn FnMut(Event)) -> Result<bool, Error> {
        self.build(on_event)?;
        for cell in &mut self.cells {
            cell.compute_digests(&self.resolve, &self.spanfuzz)?;
        }
        let mut records = self.folder.records()?;
        if self.options.redo {
            records.retain(|record| !self.cells.iter().any(|cell| belongs_to(record, cell)));
        }
        for cell in &self.cells {
            self.check_unchanged(cell, &records, on_event)?;
        }
        if self.options.redo {
            for cell in &self.cells {
                self.folder.set_aside(&cell.target.name, &cell.arm.name)?;
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(Error::at(&self.folder.0))?.block_on(self.run_missing(records, on_event))
    }

    fn build(&self, on_event: &mut dyn FnMut(Event)) -> Result<(), Error> {
        let mut built = BTreeSet::new();
        let builds = self
            .cells
            .iter()
            .flat_map(|Cell { target, arm, .. }| [(&target.name, &target.build), (&arm.name, &arm.build)]);
        for (name, script) in builds.filter_map(|(name, script)| Some((name, script.as_ref()?))) {
            if built.insert(script) {
                on_event(Event::Building(name));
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
        on_event: &mut dyn FnMut(Event),
    ) -> Result<(), Error> {
        let Cell { target: Target { name: target, .. }, arm: Arm { name: arm, .. }, digests: now, .. } = cell;
        let changed = |what, flags: String| {
            let fix = format!("Give another --out, or set those trials aside with {flags} --redo.");
            Err(Error::Changed { what, folder: self.folder.0.clone(), fix })
        };
        if records.iter().any(|old| old.target == *target && old.digests.target != now.target) {
            let what = format!("the budget, the plan's seed or cores, or target {target}");
            return changed(what, format!("--target {target}"));
        }
        let own = || records.iter().filter(|old| belongs_to(old, cell));
        if own().any(|old| old.digests.arm != now.arm) {
            return changed(format!("arm {arm}"), format!("--arm {arm}"));
        }
        if own().any(|old| old.digests.binary != now.binary) {
            if (1..=self.plan.trials()).any(|number| own().all(|old| old.number != number)) {
                return changed(format!("the binary of arm {arm}"), format!("--arm {arm}"));
            }
            on_event(Event::Note(format!(
                "the trials of {arm} on {target} used another build; --redo runs them again"
            )));
        }
        Ok(())
    }

    async fn run_missing(
        &self,
        mut records: Vec<Record>,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<bool, Error> {
        let mut interrupted = pin!(trial::interruption().map_err(Error::at(&self.folder.0))?);
        let mut missing = rounds(&self.cells, self.plan.trials(), self.plan.seed);
        let total = missing.len();
        missing.retain(|&(cell, number)| {
            !records.iter().any(|old| belongs_to(old, cell) && old.number == number)
        });

        let started = Instant::now();
        for (done, &(cell, number)) in missing.iter().enumerate() {
            let remaining = missing.len() - done;
            let trial_started = Instant::now();
            let position = total - remaining + 1;
            let per_trial = started.elapsed().checked_div(done as u32).or(self.plan.time);
            let mut tick = || {
                let left = per_trial
                    .map(|per_trial| per_trial * remaining as u32 - trial_started.elapsed().min(per_trial));
                on_event(Event::Running(cell, Progress { position, total, left }));
            };
            let Some(record) = self.run_trial(cell, number, &mut tick, interrupted.as_mut()).await? else {
                return Ok(false);
            };
            let left = started.elapsed() / (done as u32 + 1) * (remaining as u32 - 1);
            on_event(Event::Ended(&record, Progress { position, total, left: Some(left) }));
            records.push(record);
            Results::new(&self.plan, &records, self.folder.replaced_trials()).write(&self.folder.0)?;
        }
        Ok(true)
    }

    /// Returns `None` if the trial was interrupted.
    async fn run_trial(
        &self,
        cell: &Cell,
        number: u32,
        tick: &mut dyn FnMut(),
        mut interrupted: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Option<Record>, Error> {
        let folder = self.folder.trial(&cell.target.name, &cell.arm.name, number);
        let trial = Trial {
            cell: cell.clone(),
            number,
            folder: folder.clone(),
            spanfuzz: self.spanfuzz.clone(),
            keep: self.options.keep,
        };
        let mut process = self.launch(&trial).await.map_err(Error::at(&folder))?;
        // The trial stops its services and exits when this pipe closes, which also happens if we are killed.
        let stdin = process.stdin.take();
        let mut ticks = tokio::time::interval(TICK);
        let status = loop {
            tokio::select! {
                biased;
                () = &mut interrupted => {
                    drop(stdin);
                    let _ = process.wait().await;
                    return Ok(None);
                }
                status = process.wait() => break status.map_err(Error::at(&folder))?,
                _ = ticks.tick() => tick(),
            }
        };
        if !status.success() {
            let failure = Some(format!("the trial's own process ended with {status}"));
            folder::write_record(&folder, &Record { failure, ..trial.blank_record() })?;
        }
        // A trial whose own process was interrupted leaves no record.
        Ok(folder::read_record(&folder).ok())
    }

    async fn launch(&self, trial: &Trial) -> io::Result<tokio::process::Child> {
        let _ = fs::remove_dir_all(&trial.folder);
        fs::create_dir_all(&trial.folder)?;
        let mut command = Command::new(&self.spanfuzz);
        command
            .arg(trial::COMMAND)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(self.locks.trial.try_clone()?);
        let mut process = command.spawn()?;
        if let Some(input) = &mut process.stdin {
            input.write_all((serde_json::to_string(trial)? + "\n").as_bytes()).await?;
        }
        Ok(process)
    }
}

impl Drop for Experiment<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.folder.0.join(BINARY_FOLDER));
    }
}

fn belongs_to(record: &Record, cell: &Cell) -> bool {
    record.target == cell.target.name && record.arm == cell.arm.name
}

/// Each round is shuffled, so that no arm always runs after the same other arm.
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
