//! `spanfuzz import`: converts traffic and API descriptions to seeds, and prints or stores them.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_import::Options;
use spanfuzz_ir::Sequence;
use spanfuzz_session::Config;
use spanfuzz_transport::Tls;

use crate::failure::{Failure, Outcome};
use crate::seeds::set_base_path;
use crate::sources::{self, Access};
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    /// HAR files, Postman collections and environments, curl commands, .http files, access logs, recordings,
    /// API descriptions, .proto files or descriptor sets; folders of them; a URL; or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the sequences and the skipped entries as JSON
    #[arg(long)]
    json: bool,
    /// Keep every request in its recorded order, including duplicates and static assets
    #[arg(long)]
    keep_all: bool,
    /// Write the sequences to this folder, for `run --seeds`
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the base path of an API description with this one; / removes it
    #[arg(long, value_name = "PATH")]
    base_path: Option<String>,
    /// Send this header when fetching a URL; its value may be ${VARIABLE}
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Also trust this certificate authority (PEM)
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
}

pub fn run(Arguments { files, json, keep_all, out, base_path, header, ca }: Arguments) -> Outcome {
    let access = Access {
        tls: Tls { ca, ..Tls::default() },
        credentials: Config { headers: header, ..Config::default() },
        target: None,
    };
    let options = Options { keep_all };
    let mut import = sources::read(&files, &access, &options)?;
    set_base_path(&mut import.descriptions, base_path.as_deref())?;
    let import = import.with_description_seeds(&options);
    if let Some(folder) = out {
        let unwritable = |error| Failure::input(format!("cannot write to {}: {error}", folder.display()));
        import.store(&folder).map_err(unwritable)?;
        tell!("wrote {} to {}", count(import.sequences.len(), "seed"), folder.display());
    }
    if json {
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

fn summarise(sequences: &[Sequence]) {
    let steps = || sequences.iter().flat_map(|sequence| &sequence.steps);
    let mut operations: BTreeMap<&str, usize> = BTreeMap::new();
    for step in steps() {
        *operations.entry(&step.operation).or_default() += 1;
    }
    for (operation, steps) in &operations {
        say!("{steps:>7}  {operation}");
    }
    say!(
        "{} with {}, {} and {}",
        count(sequences.len(), "sequence"),
        count(steps().count(), "step"),
        count(operations.len(), "operation"),
        count(steps().map(|step| step.sources().len()).sum::<usize>(), "reference")
    );
}
