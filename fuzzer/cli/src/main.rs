//! The `spanfuzz` command. Each command only parses, calls and prints.

mod base_path;
mod broker;
mod commands;
mod config;
mod dry_run;
mod examples;
mod failure;
mod gate;
mod model;
mod plan;
mod safety;
mod saved;
mod settings;
mod sources;
mod status;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{
    agent, api, baseline, build, cleanup, cmin, completions, demo, doctor, experiment, import, proto, record,
    replay, report, rules, run, show, total, trace, train,
};
use crate::settings::{Settings, without_campaign_flags};

/// A mutant is many small allocations that live for a millisecond.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A coverage-guided fuzzer for live microservices.
#[derive(Parser)]
#[command(
    version,
    mut_subcommands = examples::add,
    after_help = "\
Start with `spanfuzz demo`. Each command's --help ends with examples.
Exit codes: 0 nothing found, 1 findings, 2 bad usage or input, 3 target or agent unreachable."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fuzz a built-in service with planted faults
    Demo(demo::Arguments),
    /// Run your own go or cargo build command, instrumented
    Build(build::Arguments),
    /// Print the path of an agent: the jar for -javaagent, or the Rust crate
    Agent(agent::Arguments),
    /// Stand in front of a service, and record its traffic without the credentials
    Record(record::Arguments),
    /// Turn recorded traffic into seeds, and show what was made of it
    Import(import::Arguments),
    /// Fuzz a running system, or resume the campaign in --out
    Run(Settings),
    /// Send a file's requests once, and show what each ran in every service
    #[command(mut_args = without_campaign_flags)]
    Trace(trace::Arguments),
    /// Check a set-up, and name the fix for each failure
    #[command(mut_args = without_campaign_flags, mut_arg("seeds", |seeds| seeds.hide(false)))]
    Doctor(Settings),
    /// Send a finding's steps again; exit 1 if it still fails
    #[command(mut_args = without_campaign_flags)]
    Replay(replay::Arguments),
    /// Delete what a campaign has created, and list what stays
    #[command(mut_args = cleanup::with_its_flags)]
    Cleanup(cleanup::Arguments),
    /// Print the model of the API: its resources, their bindings, and what blocks each operation
    #[command(mut_args = api::with_its_flags)]
    Api(api::Arguments),
    /// Print a stored input or a finding
    Show(show::Arguments),
    /// Write the reports of a campaign again
    Report(report::Arguments),
    /// Keep a file of known findings, so that only new ones fail a run
    Baseline(baseline::Arguments),
    /// Propose consistency rules from what the seeds make services say to each other
    #[command(mut_args = without_campaign_flags, mut_arg("seeds", |seeds| seeds.hide(false)))]
    Rules(Settings),
    /// Work with gRPC schemas
    Proto(proto::Arguments),
    /// Distil a corpus to a few sequences that have all its coverage
    Cmin(cmin::Arguments),
    /// Train the learned mutator on a campaign's corpus, and say how well it learns
    Train(train::Arguments),
    /// Compare settings or tools over many trials, with statistics
    Experiment(experiment::Arguments),
    /// Count the edges that all traffic has run, whichever tool sent it
    #[command(mut_args = without_campaign_flags)]
    Total(total::Arguments),
    /// Print a script that completes commands and flags in your shell
    Completions(completions::Arguments),
    /// The demo's service, which `demo` starts
    #[command(hide = true)]
    DemoService,
    /// One trial, which `experiment` starts
    #[command(hide = true)]
    ExperimentTrial,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(arguments) => demo::run(arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::Agent(arguments) => agent::run(&arguments),
        Command::Record(arguments) => record::run(arguments),
        Command::Import(arguments) => import::run(&arguments),
        Command::Run(settings) => run::run(settings),
        Command::Trace(arguments) => trace::run(arguments),
        Command::Doctor(settings) => doctor::run(settings),
        Command::Replay(arguments) => replay::run(arguments),
        Command::Cleanup(arguments) => cleanup::run(arguments),
        Command::Api(arguments) => api::run(arguments),
        Command::Show(arguments) => show::run(&arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Baseline(arguments) => baseline::run(arguments),
        Command::Rules(settings) => rules::run(settings),
        Command::Proto(arguments) => proto::run(arguments),
        Command::Cmin(arguments) => cmin::run(arguments),
        Command::Train(arguments) => train::run(arguments),
        Command::Experiment(arguments) => experiment::run(arguments),
        Command::Total(arguments) => total::run(arguments),
        Command::Completions(arguments) => completions::run(&arguments, &Cli::command()),
        Command::DemoService => demo::serve(),
        Command::ExperimentTrial => experiment::trial(),
    };
    outcome.unwrap_or_else(|failure| failure.report())
}
