//! The `spanfuzz` command line, as a library.
//!
//! A program that calls [`main`] gets every command and flag, together with its own [`Extensions`]. The stock binary
//! passes the default ones. The crates that extensions are written against are re-exported, so such a program needs
//! only this dependency.

mod commands;
mod diagnosis;
mod dry_run;
mod examples;
mod failure;
mod files;
mod logging;
mod model;
mod nats_sink;
mod permissions;
mod plan;
mod replay_command;
mod saved;
mod secrets;
mod seeds;
mod settings;
mod sources;
mod status;
mod terminal;
mod visit;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
pub use spanfuzz_engine as engine;
pub use spanfuzz_ir as ir;
pub use spanfuzz_mutate as mutate;
pub use spanfuzz_observation as observation;
pub use spanfuzz_oracle as oracle;
pub use spanfuzz_protocols as protocols;
pub use spanfuzz_supervisor::Extensions;

use crate::commands::{
    agent, api, baseline, build, cleanup, cmin, completions, demo, doctor, experiment, import, proto, record,
    replay, report, rules, run, show, total, trace, train,
};
use crate::failure::{Failure, Outcome};
use crate::settings::{Flags, hide_run_flags, list_registered_names};

/// Mutation makes many small, short-lived allocations. The allocator is set here and not in the binary, so that a
/// program with extensions runs as fast as the stock one and can be compared with it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A coverage-guided fuzzer for live microservices.
#[derive(Parser)]
#[command(
    version,
    mut_subcommands = examples::add,
    after_help = "\
Start with `spanfuzz demo`. Each command's --help ends with examples.
Exit codes: 0 nothing found, 1 findings, 2 bad input or nothing tested, 3 target or agent unreachable."
)]
struct Cli {
    /// Log the fuzzer's decisions to standard error; SPANFUZZ_LOG sets the level by module
    #[arg(long, global = true, display_order = 100)]
    verbose: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fuzz a built-in service with planted faults
    Demo(demo::Arguments),
    /// Run your go or cargo build command with coverage instrumentation
    Build(build::Arguments),
    /// Print the path of an agent: the jar for -javaagent, or the Rust crate
    Agent(agent::Arguments),
    /// Run a proxy in front of a service, and record its traffic without the credentials
    Record(record::Arguments),
    /// Convert recorded traffic or an API description to seeds, and summarise them
    Import(import::Arguments),
    /// Fuzz a running system, or resume the campaign in --out
    Run(Flags),
    /// Send a file's requests once, and show the code that each ran in every service
    #[command(mut_args = hide_run_flags(&["disposable"]))]
    Trace(trace::Arguments),
    /// Check the target, the agents and the credentials, and say how to fix each problem
    #[command(mut_args = hide_run_flags(&["seeds", "disposable"]))]
    Doctor(Flags),
    /// Send a finding's steps again, and exit with 1 if it still fails, or 2 if the fault was not reached
    #[command(mut_args = hide_run_flags(&["seeds", "disposable"]))]
    Replay(replay::Arguments),
    /// Delete the objects that a campaign created, and list those that remain
    #[command(mut_args = hide_run_flags(&["out", "rate", "dry_run"]))]
    Cleanup(cleanup::Arguments),
    /// Print the model of the API: its resources, their bindings, and what blocks each operation
    #[command(mut_args = hide_run_flags(&["out", "seeds"]))]
    Api(api::Arguments),
    /// Print a finding, a corpus entry or a seed
    Show(show::Arguments),
    /// Regenerate the reports of a campaign
    Report(report::Arguments),
    /// Maintain a file of known findings, so that only new ones fail a run
    Baseline(baseline::Arguments),
    /// Propose consistency rules from the messages that services exchange when the seeds are sent
    #[command(mut_args = hide_run_flags(&["seeds", "disposable"]))]
    Rules(Flags),
    /// Work with gRPC schemas
    Proto(proto::Arguments),
    /// Reduce a corpus to a few entries that keep all of its coverage
    Cmin(cmin::Arguments),
    /// Train the learned mutator on a campaign's corpus, and report its accuracy
    Train(train::Arguments),
    /// Compare settings or tools over many trials, with statistics
    Experiment(experiment::Arguments),
    /// Count the edges that all traffic has covered, whichever tool sent it
    #[command(mut_args = hide_run_flags(&[]))]
    Total(total::Arguments),
    /// Print a shell completion script
    Completions(completions::Arguments),
    /// Run the demo's service; `demo` starts this command
    #[command(hide = true)]
    DemoService,
    /// Run one trial; `experiment` starts this command
    #[command(hide = true)]
    ExperimentTrial,
}

/// Parses the process's arguments, runs the command, and returns its exit code.
///
/// Call it before starting any thread, because a run forks its clients.
pub fn main(extensions: Extensions) -> ExitCode {
    let matches = command_line(&extensions).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = dispatch(cli, &extensions).and_then(|code| terminal::check_output().map(|()| code));
    outcome.unwrap_or_else(|failure| failure.report())
}

fn command_line(extensions: &Extensions) -> clap::Command {
    Cli::command().mut_subcommands(|command| list_registered_names(command, extensions))
}

fn dispatch(Cli { verbose, command }: Cli, extensions: &Extensions) -> Outcome {
    logging::start(verbose).map_err(Failure::input)?;
    match command {
        Command::Demo(arguments) => demo::run(arguments, extensions),
        Command::Build(arguments) => build::run(&arguments),
        Command::Agent(arguments) => agent::run(&arguments),
        Command::Record(arguments) => record::run(arguments, extensions),
        Command::Import(arguments) => import::run(arguments),
        Command::Run(flags) => run::run(&flags, extensions),
        Command::Trace(arguments) => trace::run(arguments, extensions),
        Command::Doctor(flags) => doctor::run(&flags, extensions),
        Command::Replay(arguments) => replay::run(arguments, extensions),
        Command::Cleanup(arguments) => cleanup::run(arguments, extensions),
        Command::Api(arguments) => api::run(arguments, extensions),
        Command::Show(arguments) => show::run(&arguments),
        Command::Report(arguments) => report::run(arguments, extensions),
        Command::Baseline(arguments) => baseline::run(arguments, extensions),
        Command::Rules(flags) => rules::run(&flags, extensions),
        Command::Proto(arguments) => proto::run(arguments),
        Command::Cmin(arguments) => cmin::run(arguments, extensions),
        Command::Train(arguments) => train::run(arguments, extensions),
        Command::Experiment(arguments) => experiment::run(arguments, extensions),
        Command::Total(arguments) => total::run(arguments, extensions),
        Command::Completions(arguments) => completions::run(&arguments, &command_line(extensions)),
        Command::DemoService => demo::serve(),
        Command::ExperimentTrial => experiment::trial(extensions),
    }
}
