//! The examples at the end of a command's `--help`, for the commands that have none of their own.

use clap::Command;

/// Each is a comment, then a command line. The line's second word says whose help it stands in.
const EXAMPLES: &str = "\
# Keep the campaign, and write a small one beside it
spanfuzz cmin spanfuzz-out --to small
# For bash
spanfuzz completions bash > ~/.local/share/bash-completion/completions/spanfuzz
# For zsh, into a folder of $fpath
spanfuzz completions zsh > ~/.zfunc/_spanfuzz
# For fish
spanfuzz completions fish > ~/.config/fish/completions/spanfuzz.fish
# Fuzz for half a minute, and keep the report
spanfuzz demo --time 30s --out demo-out
# Check the flags of a run
spanfuzz doctor --url http://127.0.0.1:8080 --agent 127.0.0.1:7701 --seeds traffic.har
# See what a recording gives
spanfuzz import traffic.har
# Store the seeds of a collection
spanfuzz import collection.json environment.json --out seeds
# Take the schema out of a program
spanfuzz proto extract ./orders --out orders.binpb
# Record one user in ten
spanfuzz record --listen 127.0.0.1:9090 --url http://127.0.0.1:8080 --out traffic.jsonl --sample 0.1
# Feed a campaign that runs on many boxes
spanfuzz record --listen 127.0.0.1:9090 --url http://127.0.0.1:8080 --cluster nats://127.0.0.1:4222 --campaign nightly
# One finding
spanfuzz replay spanfuzz-out/findings/ID --url http://127.0.0.1:8080
# All the findings of a campaign
spanfuzz replay spanfuzz-out --url http://127.0.0.1:8080 --agent 127.0.0.1:7701
# Show the source lines of a checkout that is elsewhere
spanfuzz report --out spanfuzz-out --source ../orders
# Of all the boxes of a campaign
spanfuzz report --cluster nats://127.0.0.1:4222 --campaign nightly
# Propose rules for two services
spanfuzz rules --url http://127.0.0.1:8080 --agent 127.0.0.1:7701 --agent 127.0.0.1:7702 --seeds traffic.har
# With coverage
spanfuzz run --url http://127.0.0.1:8080 --agent 127.0.0.1:7701 --seeds traffic.har --time 10m
# Black-box, from a description
spanfuzz run --url http://127.0.0.1:8080 --seeds openapi.yaml --time 60s
# gRPC, with the schema from reflection
spanfuzz run --url grpc://127.0.0.1:50051 --agent 127.0.0.1:7701
# Gently, with the other settings in a file
spanfuzz run --config staging.toml --rate 50 --read-only
# As one of many boxes
spanfuzz run --config staging.toml --cluster nats://127.0.0.1:4222 --campaign nightly
# A finding, with its steps
spanfuzz show spanfuzz-out/findings/ID
# Of a service that was started with SPANFUZZ_TOTAL=1
spanfuzz total --agent 127.0.0.1:7701
# See the lines that each request runs
spanfuzz trace traffic.har --url http://127.0.0.1:8080 --agent 127.0.0.1:7701
# Train for a minute
spanfuzz train --out spanfuzz-out --time 60s";

pub fn add(command: Command) -> Command {
    let lines: Vec<&str> = EXAMPLES.lines().collect();
    let own = lines.chunks(2).filter(|example| example[1].split(' ').nth(1) == Some(command.get_name()));
    match own.flatten().copied().collect::<Vec<_>>().join("\n  ") {
        text if text.is_empty() || command.get_after_help().is_some() => command,
        text => command.after_help(format!("Examples:\n  {text}")),
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use crate::Cli;

    /// The words that a shell would hand over, of the first `spanfuzz` in a line.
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
