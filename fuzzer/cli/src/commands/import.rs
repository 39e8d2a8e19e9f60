//! `spanfuzz import`.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_ir::Sequence;
use spanfuzz_seeds::{Import, Options};

use crate::failure::{Failure, Outcome};
use crate::terminal::{count, say, tell};

/// A log may have hundreds of lines that hold no request. `--json` lists them.
const SKIPPED_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// HAR files, Postman collections and environments, curl commands, .http files, access logs, recordings,
    /// .proto files or descriptor sets; folders of them; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the sequences and the skipped entries as JSON
    #[arg(long)]
    json: bool,
    /// Keep every request, in the order of its file: no deduplication, no dropping of static assets
    #[arg(long)]
    keep_all: bool,
    /// Write the sequences to this folder, for `run --seeds`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Arguments { files, json, keep_all, out }: &Arguments) -> Outcome {
    let import = read(files, &Options { keep_all: *keep_all })?;
    if let Some(folder) = out {
        let unwritable = |error| Failure::input(format!("cannot write to {}: {error}", folder.display()));
        import.store(folder).map_err(unwritable)?;
        tell!("wrote {} to {}", count(import.sequences.len(), "seed"), folder.display());
    }
    if *json {
        let mut out = BufWriter::new(io::stdout().lock());
        match import.write_json(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
            _ => {}
        }
    } else {
        summarise(&import.sequences);
    }
    Ok(ExitCode::SUCCESS)
}

/// Imports for another command.
pub fn seeds(paths: &[PathBuf], options: &Options) -> Result<Vec<Sequence>, Failure> {
    Ok(read(paths, options)?.sequences)
}

/// Imports, and tells the user what was left out.
fn read(paths: &[PathBuf], options: &Options) -> Result<Import, Failure> {
    let import = spanfuzz_seeds::import(paths, options)?;
    for skipped in import.skipped.iter().take(SKIPPED_SHOWN) {
        tell!("skipped {}: {}", skipped.place, skipped.why);
    }
    if let Some(more @ 1..) = import.skipped.len().checked_sub(SKIPPED_SHOWN) {
        tell!("skipped {more} more, which `spanfuzz import --json` lists");
    }
    import.warnings.iter().for_each(|warning| tell!("warning: {warning}"));
    Ok(import)
}

fn summarise(sequences: &[Sequence]) {
    let steps = || sequences.iter().flat_map(|sequence| &sequence.steps);
    let mut operations: BTreeMap<&str, usize> = BTreeMap::new();
    steps().for_each(|step| *operations.entry(&step.operation).or_default() += 1);
    operations.iter().for_each(|(operation, steps)| say!("{steps:>7}  {operation}"));
    say!(
        "{} with {}, {} and {}",
        count(sequences.len(), "sequence"),
        count(steps().count(), "step"),
        count(operations.len(), "operation"),
        count(steps().map(|step| step.sources().len()).sum::<usize>(), "reference")
    );
}
