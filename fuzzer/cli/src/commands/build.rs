//! `spanfuzz build`: runs the user's build command with instrumentation.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::failure::Outcome;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spanfuzz build -- go build -o orders ./cmd/orders
  spanfuzz build -- cargo build --release

SPANFUZZ_INCLUDE and SPANFUZZ_EXCLUDE choose the packages or crates that are instrumented.")]
pub struct Arguments {
    /// The build tool: go or cargo
    program: PathBuf,
    /// The build tool's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Returns the build's own exit code.
pub fn run(Arguments { program, arguments }: &Arguments) -> Outcome {
    let status = spanfuzz_instrument::build(program, arguments)?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
