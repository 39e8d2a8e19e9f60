//! `spanfuzz agent`: unpacks an agent, and prints its path.

use std::process::ExitCode;

use crate::failure::Outcome;
use crate::terminal::say;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  java -javaagent:$(spanfuzz agent java) -jar app.jar
  cargo add --path \"$(spanfuzz agent rust)\" --features tls

Go and Rust services get their agents from `spanfuzz build`. A Rust service needs this
dependency only for TLS between the agent and the fuzzer, and for the tower layers.")]
pub struct Arguments {
    /// The language of the service
    language: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Java,
    Rust,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let path = match arguments.language {
        Language::Java => spanfuzz_instrument::java::jar()?,
        Language::Rust => spanfuzz_instrument::rust::unpack()?,
    };
    say!("{}", path.display());
    Ok(ExitCode::SUCCESS)
}
