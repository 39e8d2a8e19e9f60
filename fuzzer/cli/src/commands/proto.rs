//! `spanfuzz proto`.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use spanfuzz_grpc::{Extract, MAX_BINARY};

use crate::failure::{Failure, Outcome};
use crate::terminal::{count, say, tell};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the gRPC schema that a program holds as a descriptor set, which --seeds accepts
    Extract {
        /// A Go or Rust executable, stripped or not, or a jar
        binary: PathBuf,
        /// Where to write the descriptor set
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
}

pub fn run(Arguments { command: Command::Extract { binary, out } }: Arguments) -> Outcome {
    let program =
        read(&binary).map_err(|why| Failure::input(format!("cannot read {}: {why}", binary.display())))?;
    if out.canonicalize().is_ok_and(|out| binary.canonicalize().is_ok_and(|binary| binary == out)) {
        return Err(Failure::input("--out is the program itself\nGive another file, such as api.protoset."));
    }
    let Extract { set, files, services, left_out } = spanfuzz_grpc::extract(&program);
    left_out.iter().for_each(|(file, why)| tell!("warning: left out {file}: {why}"));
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
    services.iter().for_each(|(name, methods)| say!("{methods:>7}  {name}"));
    tell!("wrote {} with {} to {}", count(files, "file"), count(services.len(), "service"), out.display());
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut program = Vec::new();
    File::open(path)?.take(MAX_BINARY + 1).read_to_end(&mut program)?;
    if program.len() as u64 > MAX_BINARY {
        return Err(std::io::Error::other(format!(
            "it is larger than the limit of {} GiB",
            MAX_BINARY >> 30
        )));
    }
    Ok(program)
}
