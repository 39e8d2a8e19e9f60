//! The examples at the end of `--help`, for the commands that do not define their own.

use clap::Command;

/// Each example is a comment and a command line. It is shown in the help of the command that the line runs.
const EXAMPLES: &str = "\
# Write the reduced corpus to a new campaign, and leave the original unchanged
spanfuzz cmin spanfuzz-out --to small
# For bash
spanfuzz completions bash > ~/.local/share/bash-completion/completions/spanfuzz
# For zsh, into a folder of $fpath
spanfuzz completions zsh > ~/.zfunc/_spanfuzz
# For fish
spanfuzz completions fish > ~/.config/fish/completions/spanfuzz.fish
# Fuzz for half a minute, and keep the report
spanfuzz demo --time 30s --out demo-out
# Check the set-up, with the same flags as a run
spanfuzz doctor --url http://127.0.0.1:8080 --agent 127.0.0.1:7701 --seeds traffic.har
# List the operations in a recording
spanfuzz import traffic.har
# Store the seeds of a collection
spanfuzz import collection.json environment.json --out seeds
# Extract the schema from an executable
spanfuzz proto extract ./orders --out orders.binpb
# Record one user in ten
spanfuzz record --listen 127.0.0.1:9090 --url http://127.0.0.1:8080 --out traffic.jsonl --sample 0.1
# Feed a campaign that runs on several nodes
spanfuzz record --listen 127.0.0.1:9090 --url http://127.0.0.1:8080 --cluster nats://127.0.0.1:4222 --campaign nightly
# Replay one finding
spanfuzz replay spanfuzz-out/findings/ID --url http://127.0.0.1:8080
# Replay all the findings of a campaign
spanfuzz replay spanfuzz-out --url http://127.0.0.1:8080 --agent 127.0.0.1:7701
# Take the source excerpts from a checkout in another folder
spanfuzz report --out spanfuzz-out --source ../orders
# Report on all the nodes of a shared campaign
spanfuzz report --cluster nats://127.0.0.1:4222 --campaign nightly
# Propose rules for two services
spanfuzz rules --url http://127.0.0.1:8080 --agent 127.0.0.1:7701 --agent 127.0.0.1:7702 --seeds traffic.har
# Fuzz with coverage
spanfuzz run --url http://127.0.0.1:8080 --agent 127.0.0.1:7701 --seeds traffic.har --time 10m
# Fuzz without agents, from an API description
spanfuzz run --url http://127.0.0.1:8080 --seeds openapi.yaml --time 60s
# Fuzz a gRPC service, with the schema from reflection
spanfuzz run --url grpc://127.0.0.1:50051 --agent 127.0.0.1:7701
# Send only reads at a low rate, with the other settings in a file
spanfuzz run --config staging.toml --rate 50 --read-only
# Join a campaign that several nodes share
spanfuzz run --config staging.toml --cluster nats://127.0.0.1:4222 --campaign nightly
# Print a finding with its steps
spanfuzz show spanfuzz-out/findings/ID
# Count the edges of a service that was started with SPANFUZZ_TOTAL=1
spanfuzz total --agent 127.0.0.1:7701
# See the lines that each request runs
spanfuzz trace traffic.har --url http://127.0.0.1:8080 --agent 127.0.0.1:7701
# Train for a minute
spanfuzz train --out spanfuzz-out --time 60s";

pub fn add(command: Command) -> Command {
    let lines: Vec<&str> = EXAMPLES.lines().collect();
    let own = lines.chunks(2).filter(|example| example[1].split(' ').nth(1) == Some(command.get_name()));
    let text = own.flatten().copied().collect::<Vec<_>>().join("\n  ");
    if text.is_empty() { command } else { command.after_help(format!("Examples:\n  {text}")) }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use crate::Cli;

    /// Splits the first `spanfuzz` command of a line into words, as a shell would.
    fn arguments(line: &str) -> Option<Vec<&str>> {
        let call = line[line.find("spanfuzz ")?..].split([')', '>', '|', '#']).next()?;
        let pieces = call.split(['\'', '"']).enumerate();
        let words = pieces.flat_map(|(at, piece)| match at % 2 {
            0 => piece.split_whitespace().collect(),
            _ => vec![piece],
        });
        Some(words.collect())
    }

    #[test]
    fn every_command_has_examples_and_each_parses() {
        for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let lines = help.lines().filter(|line| line.starts_with("  ") && !line.starts_with("  #"));
            let examples: Vec<_> = lines.filter_map(arguments).collect();
            assert!(examples.iter().any(|words| words[1] == command.get_name()), "{command} has no example");
            for words in examples {
                Cli::try_parse_from(&words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
            }
        }
    }
}
