//! `spanfuzz build`.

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
    /// go or cargo
    program: PathBuf,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Ends as the build did.
pub fn run(Arguments { program, arguments }: &Arguments) -> Outcome {
    let status = spanfuzz_instrument::build(program, arguments)?;
    Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)))
}
