//! `spanfuzz import`.

use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_ir::Sequence;
use spanfuzz_seeds::Options;

use crate::failure::{Failure, Outcome};
use crate::terminal::{say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// Files, folders, or - for standard input
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Print the sequences as JSON
    #[arg(long)]
    json: bool,
    /// Keep every request: no deduplication, no dropping of static assets
    #[arg(long)]
    keep_all: bool,
}

pub fn run(arguments: &Arguments) -> Outcome {
    let import = spanfuzz_seeds::import(&arguments.files, &Options { keep_all: arguments.keep_all })?;
    if arguments.json {
        import.write_json(std::io::stdout().lock())?;
    } else {
        import
            .sequences
            .iter()
            .flat_map(|sequence| &sequence.steps)
            .for_each(|step| say!("{}", step.operation));
    }
    Ok(ExitCode::SUCCESS)
}

/// Imports for another command, and tells the user what was left out.
pub fn seeds(paths: &[PathBuf], options: &Options) -> Result<Vec<Sequence>, Failure> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let import = spanfuzz_seeds::import(paths, options)?;
    import.skipped.iter().for_each(|skipped| tell!("skipped {}: {}", skipped.place, skipped.why));
    import.warnings.iter().for_each(|warning| tell!("warning: {warning}"));
    Ok(import.sequences)
}
