//! `spanfuzz experiment`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use spanfuzz_experiment::{Choice, Error, Event, Experiment, Plan, Results, System};
use spanfuzz_observation::text::{cut, duration};

use crate::config::{self, Time};
use crate::failure::{Failure, Outcome, found};
use crate::settings::Settings;
use crate::terminal::{self, count, say, tell};

const INTERRUPTED: u8 = 130;

#[derive(Args)]
#[command(after_help = "\
Examples:
  spanfuzz experiment experiments/quick.toml
  spanfuzz experiment experiments/schedulers.toml --target etcd --arm default,gofuzz --time 10s
  spanfuzz experiment experiments/schedulers.toml --results

Exit codes: 0 done, 1 some trials failed, 2 bad usage or plan, 130 interrupted.")]
pub struct Arguments {
    /// The plan, such as experiments/quick.toml
    plan: PathBuf,
    /// Where trials and results go; those that are there are not run again [default: spanfuzz-out/PLAN]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run this many trials of each arm, whatever the plan says
    #[arg(long, value_name = "N")]
    trials: Option<u32>,
    /// Give each trial this long, in place of the plan's budget
    #[arg(long)]
    time: Option<Time>,
    /// Give each trial this many requests, in place of the plan's budget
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
    /// Run nothing, and write the results of the trials that are there
    #[arg(long, conflicts_with_all = ["trials", "time", "requests", "target", "arm", "redo", "keep"])]
    results: bool,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { plan: file, out, trials, time, requests, target, arm, redo, keep, results } = arguments;
    let mut plan = read(&file)?;
    plan.trials = trials.or(plan.trials);
    if time.is_some() || requests.is_some() {
        (plan.time, plan.requests) = (time.map(|time| time.0), requests);
    }
    let shown = out.unwrap_or_else(|| Path::new("spanfuzz-out").join(file.file_stem().unwrap_or_default()));
    let out = std::path::absolute(&shown)?;
    let blame = |error| match error {
        Error::Plan(why) => Failure::input(format!("{}: {why}", file.display())),
        other => Failure::input(other),
    };

    let choice = Choice { targets: target, arms: arm, redo, keep };
    if !results
        && !Experiment::open(plan.clone(), choice, &out, resolve)
            .and_then(|mut it| it.run(&mut show))
            .map_err(blame)?
    {
        tell!("interrupted; the same command{} goes on from here", if redo { " without --redo" } else { "" });
        return Ok(ExitCode::from(INTERRUPTED));
    }
    let results = Results::read(&plan, &out).and_then(|results| results.write(&out).map(|()| results));
    let results = results.map_err(Failure::input)?;
    say!("\n{}\n\nThe results are in {}", results.digest(), shown.join("results.html").display());
    found(results.failures() > 0)
}

pub fn trial() -> Outcome {
    spanfuzz_experiment::trial::run(resolve).map_err(Failure::input)?;
    Ok(ExitCode::SUCCESS)
}

fn read(file: &Path) -> Result<Plan, Failure> {
    let mut plan: Plan = config::load(file)?;
    plan.folder = file.parent().unwrap_or(Path::new("")).into();
    if let Some(other) = &plan.targets_from {
        let other: Plan = config::load(&plan.folder.join(other))?;
        plan.targets.splice(..0, other.targets);
    }
    Ok(plan)
}

fn resolve(flags: &[String]) -> Result<System, String> {
    let command =
        Settings::augment_args(clap::Command::new("run").no_binary_name(true).disable_help_flag(true));
    let given = command.try_get_matches_from(flags).and_then(|matches| Settings::from_arg_matches(&matches));
    let given = given.map_err(|error| {
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.starts_with("Usage:"));
        lines.map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    })?;
    let settings = given.with_config().map_err(|failure| failure.to_string())?;
    let links = settings.links().map_err(|failure| failure.to_string())?;
    Ok(System {
        urls: settings.url,
        links,
        inputs: settings.config.into_iter().chain(settings.seeds).collect(),
    })
}

fn show(event: Event) {
    let after = |left: Option<Duration>| match left.map(|left| left.as_secs()) {
        None | Some(0) => String::new(),
        Some(seconds) => format!("; {} left", duration(seconds as f64)),
    };
    match event {
        Event::Building(name) => tell!("building {name}"),
        Event::Note(note) => tell!("note: {note}"),
        Event::Running { target, arm, place: (place, all), left } => {
            if terminal::size().is_some() {
                terminal::show_block(&[format!("[{place}/{all}] {arm} on {target}{}", after(left))]);
            }
        }
        Event::Ended { record, place: (place, all), left } => {
            let outcome = match &record.failure {
                Some(why) => format!("FAILED: {}", cut(why, 300)),
                None => count(record.edges().unwrap_or(0), "edge"),
            };
            let (arm, target, number) = (&record.arm, &record.target, record.number);
            tell!("[{place}/{all}] {arm} on {target}, trial {number}: {outcome}{}", after(left));
        }
    }
}
