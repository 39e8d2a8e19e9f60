//! `spanfuzz completions`: prints a completion script for a shell.

use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;

use crate::failure::Outcome;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell to generate the script for
    shell: Shell,
}

pub fn run(arguments: &Arguments, root: &Command) -> Outcome {
    let mut script = Vec::new();
    let mut command = visible(root).version(env!("CARGO_PKG_VERSION"));
    clap_complete::generate(arguments.shell, &mut command, root.get_name(), &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    Ok(ExitCode::SUCCESS)
}

/// Copies a command without its hidden flags and subcommands, which the generators would otherwise offer.
fn visible(command: &Command) -> Command {
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
    let commands = command.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new(command.get_name().to_owned())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(flags.cloned())
        .subcommands(commands.map(visible))
}
