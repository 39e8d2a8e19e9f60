//! `spanfuzz demo`: starts the built-in service as a child, and fuzzes it as `run` would.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

use spanfuzz_import::Options;

use super::run::campaign;
use crate::config::Time;
use crate::failure::{Failure, Outcome};
use crate::settings::Settings;
use crate::terminal::tell;

#[derive(clap::Args)]
pub struct Arguments {
    /// Stop after this long
    #[arg(long, default_value = "10s")]
    time: Time,
    /// Stop after this many requests
    #[arg(long, value_name = "N")]
    requests: Option<u64>,
    /// Fix the random choices
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Where the corpus and the findings go [default: a new temporary folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Arguments { time, requests, seed, out }: Arguments) -> Outcome {
    let mut service = Service::start()?;
    let agent = address(service.0.stderr.as_mut())?;
    let url = format!("http://{}", address(service.0.stdout.as_mut())?);
    tell!("fuzzing a lending library at {url}, with its agent at {agent}");

    let out = match out {
        Some(out) => out,
        None => tempfile::Builder::new().prefix("spanfuzz-demo-").tempdir()?.keep(),
    };
    let (url, agent, time, out) = (vec![url], vec![agent], Some(time), Some(out));
    let settings =
        Settings { url, agent, time, requests, seed, out, disposable: true, ..Settings::default() };
    let import = spanfuzz_import::import_bytes(
        "the demo's traffic",
        spanfuzz_demo::SEEDS.as_bytes(),
        &Options::default(),
    )?;
    campaign(&settings.plan(settings.setup()?, import.sequences)?, "spanfuzz show FOLDER")
}

pub fn serve() -> Outcome {
    spanfuzz_demo::serve()?;
    Ok(ExitCode::SUCCESS)
}

struct Service(Child);

impl Service {
    fn start() -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("demo-service").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.envs([
            ("LISTEN", "127.0.0.1:0"),
            ("SPANFUZZ_LISTEN", "127.0.0.1:0"),
            ("SPANFUZZ_SERVICE", "library"),
        ]);
        // In a group of its own, it outlives Ctrl-C for as long as the run needs it, but never this process.
        command.env_remove("SPANFUZZ_TOKEN").process_group(0);
        // SAFETY: between fork and exec this makes one system call, which touches no memory.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        command.spawn().map(Self)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The address at the end of the first line, where the service or its agent says that it listens.
fn address(output: Option<impl Read>) -> Result<String, Failure> {
    let line =
        output.and_then(|output| BufReader::new(output).lines().next()).transpose()?.unwrap_or_default();
    match line.rsplit_once(" on ") {
        Some((_, address)) if address.starts_with("127.0.0.1:") => Ok(address.into()),
        _ => Err(Failure::unreachable(format!("the demo's service did not start: {line}"))),
    }
}
