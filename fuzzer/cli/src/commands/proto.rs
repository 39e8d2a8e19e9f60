//! `spanfuzz proto`: extracts the gRPC schema that is embedded in a program.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use spanfuzz_proto::{Extract, MAX_BINARY};

use crate::failure::{Failure, Outcome};
use crate::files::read_bytes;
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Extract the gRPC schema embedded in a program as a descriptor set, which --seeds accepts
    Extract {
        /// A Go or Rust executable, stripped or not, or a jar
        binary: PathBuf,
        /// Where to write the descriptor set
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

pub fn run(Arguments { command: Command::Extract { binary, out } }: Arguments) -> Outcome {
    let program = read_bytes(&binary, MAX_BINARY)
        .map_err(|why| Failure::input(format!("cannot read {}: {why}", binary.display())))?;
    if out.canonicalize().is_ok_and(|out| binary.canonicalize().is_ok_and(|binary| binary == out)) {
        return Err(Failure::input("--out is the program itself\nGive another file, such as api.protoset."));
    }
    let Extract { set, files, services, left_out } = spanfuzz_proto::extract(&program);
    for (file, why) in &left_out {
        tell!("warning: skipped {file}: {why}");
    }
    if files == 0 {
        return Err(Failure::input(format!(
            "{} holds no protobuf descriptors\n\
             Rust programs have them only if built for reflection, and Java's lite runtime has none.\n\
             Give the .proto files to --seeds instead.",
            binary.display()
        )));
    }
    fs::write(&out, set)
        .map_err(|error| Failure::input(format!("cannot write {}: {error}", out.display())))?;
    for (name, methods) in &services {
        say!("{methods:>7}  {name}");
    }
    tell!("wrote {} with {} to {}", count(files, "file"), count(services.len(), "service"), out.display());
    Ok(ExitCode::SUCCESS)
}
