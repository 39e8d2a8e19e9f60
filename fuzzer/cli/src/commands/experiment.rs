//! `spanfuzz experiment`: runs the trials of a plan, and writes their results.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use spanfuzz_experiment::{
    Cell, Error, Event, Experiment, Plan, Progress, Record, ResolvedFlags, Results, RunOptions,
};
use spanfuzz_observation::text::{duration, truncate};

use crate::Extensions;
use crate::failure::{Failure, Outcome, found};
use crate::files::read_toml;
use crate::settings::{Flags, Time};
use crate::terminal::{self, count, say, tell};

const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spanfuzz experiment experiments/quick.toml
  spanfuzz experiment experiments/schedulers.toml --target etcd --arm default,gofuzz --time 10s
  spanfuzz experiment experiments/schedulers.toml --results

Exit codes: 0 done, 1 some trials failed, 2 bad usage or plan, 130 interrupted.")]
pub struct Arguments {
    /// The plan, such as experiments/quick.toml
    plan: PathBuf,
    /// The folder for trials and results; trials that it already has are not run again [default: spanfuzz-out/PLAN]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run this many trials of each arm, instead of the plan's number
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    /// Give each trial this long, instead of the plan's budget
    #[arg(long)]
    time: Option<Time>,
    /// Give each trial this many requests, instead of the plan's budget
    #[arg(long, value_name = "N")]
    requests: Option<u64>,
    /// Run only these targets
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    target: Vec<String>,
    /// Run only these arms
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    arm: Vec<String>,
    /// Set aside the earlier trials of the chosen targets and arms, and run them again
    #[arg(long)]
    redo: bool,
    /// Keep each trial's whole campaign, and the list of its edges
    #[arg(long)]
    keep: bool,
    /// Write the results of the existing trials, and run no new ones
    #[arg(long, conflicts_with_all = ["trials", "time", "requests", "target", "arm", "redo", "keep"])]
    results: bool,
}

pub fn run(arguments: Arguments, extensions: &Extensions) -> Outcome {
    let Arguments { plan: file, out, trials, time, requests, target, arm, redo, keep, results } = arguments;
    let mut plan = read(&file)?;
    plan.trials = trials.or(plan.trials);
    if time.is_some() || requests.is_some() {
        plan.time = time.map(|time| time.0);
        plan.requests = requests;
    }
    let shown = out.unwrap_or_else(|| Path::new("spanfuzz-out").join(file.file_stem().unwrap_or_default()));
    let out = std::path::absolute(&shown)?;
    let to_failure = |error| match error {
        Error::Plan(why) => Failure::input(format!("{}: {why}", file.display())),
        other => Failure::input(other),
    };

    if !results {
        let choice = RunOptions { targets: target, arms: arm, redo, keep };
        let resolve = |flags: &[String]| resolve(flags, extensions);
        let mut experiment = Experiment::open(plan.clone(), choice, &out, resolve).map_err(to_failure)?;
        let is_complete = experiment.run(&mut show).map_err(to_failure)?;
        if !is_complete {
            let change = if redo { " without --redo" } else { "" };
            tell!("interrupted; to continue, run the same command{change}");
            return Ok(ExitCode::from(INTERRUPTED));
        }
    }
    let results = Results::read(&plan, &out).map_err(Failure::input)?;
    results.write(&out).map_err(Failure::input)?;
    say!("\n{}\n\nThe results are in {}", results.main_tables(), shown.join("results.html").display());
    found(results.failures() > 0)
}

pub fn trial(extensions: &Extensions) -> Outcome {
    spanfuzz_experiment::trial::run(|flags| resolve(flags, extensions)).map_err(Failure::input)?;
    Ok(ExitCode::SUCCESS)
}

fn read(file: &Path) -> Result<Plan, Failure> {
    let parse = |text: &str| Ok(toml::from_str::<Plan>(text)?);
    let mut plan = read_toml(file, parse)?;
    plan.folder = file.parent().unwrap_or(Path::new("")).into();
    if let Some(other) = &plan.targets_from {
        let other = read_toml(&plan.folder.join(other), parse)?;
        plan.targets.splice(..0, other.targets);
    }
    Ok(plan)
}

/// Works out which system a trial with these flags would fuzz.
fn resolve(words: &[String], extensions: &Extensions) -> Result<ResolvedFlags, String> {
    let settings = Flags::parse(words, extensions).and_then(|flags| flags.load(extensions));
    let settings = settings.map_err(|failure| failure.to_string())?;
    Ok(ResolvedFlags {
        agents: settings.agents.check().map_err(|failure| failure.to_string())?,
        urls: settings.target.url,
        inputs: settings.config.into_iter().chain(settings.campaign.seeds).collect(),
    })
}

fn show(event: Event) {
    match event {
        Event::Building(name) => tell!("building {name}"),
        Event::Note(note) => tell!("note: {note}"),
        Event::Running(Cell { arm, target, .. }, progress) => {
            if terminal::size().is_some() {
                terminal::show_block(&[with_progress(&format!("{} on {}", arm.name, target.name), progress)]);
            }
        }
        Event::Ended(record @ Record { arm, target, number, .. }, progress) => {
            let outcome = match &record.failure {
                Some(why) => format!("FAILED: {}", truncate(why, 300)),
                None => count(record.edges().unwrap_or(0), "edge"),
            };
            tell!("{}", with_progress(&format!("{arm} on {target}, trial {number}: {outcome}"), progress));
        }
    }
}

fn with_progress(text: &str, Progress { position, total, left }: Progress) -> String {
    match left.map(|left| left.as_secs()) {
        None | Some(0) => format!("[{position}/{total}] {text}"),
        Some(seconds) => format!("[{position}/{total}] {text}; {} left", duration(seconds as f64)),
    }
}
