//! `spanfuzz demo`: starts the built-in service as a child process, and fuzzes it as `run` would.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

use rustix::process::{Signal, set_parent_process_death_signal};
use spanfuzz_gate::Gate;
use spanfuzz_import::Options;

use super::run::fuzz;
use crate::failure::{Failure, Outcome};
use crate::seeds::Seeds;
use crate::settings::{Settings, Time};
use crate::terminal::tell;
use crate::{Extensions, plan};

#[derive(clap::Args)]
pub struct Arguments {
    /// Stop after this long
    #[arg(long, default_value = "10s")]
    time: Time,
    /// Stop after this many requests
    #[arg(long, value_name = "N")]
    requests: Option<u64>,
    /// The seed of the random number generator
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The folder for the corpus, the findings and the reports [default: a new temporary folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Arguments { time, requests, seed, out }: Arguments, extensions: &Extensions) -> Outcome {
    let mut service = Service::start()?;
    let agent = address(service.0.stderr.as_mut())?;
    let url = format!("http://{}", address(service.0.stdout.as_mut())?);
    tell!("fuzzing a lending library at {url}, with its agent at {agent}");

    let mut settings = Settings::defaults(extensions)?;
    settings.target.url = vec![url];
    settings.agents.agent = vec![agent];
    settings.agents.token = None;
    settings.safety.disposable = true;
    settings.campaign.time = Some(time);
    settings.campaign.requests = requests;
    settings.campaign.seed = seed;
    settings.campaign.out = match out {
        Some(out) => out,
        None => tempfile::Builder::new().prefix("spanfuzz-demo-").tempdir()?.keep(),
    };
    let import = spanfuzz_import::import_bytes(
        "the demo's traffic",
        spanfuzz_demo::SEEDS.as_bytes(),
        &Options::default(),
    )?;
    let seeds = Seeds { sequences: import.sequences, ..Seeds::default() };
    let campaign = plan::campaign(&settings, plan::setup(&settings, extensions)?, seeds, extensions)?;
    fuzz(&campaign, &Gate::default(), None, |folder, _| format!("spanfuzz show {folder}"))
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
        // Its own process group protects the service from Ctrl-C while the run finishes. It dies with this process.
        command.env_remove("SPANFUZZ_TOKEN").env_remove("SPANFUZZ_LOG").process_group(0);
        // SAFETY: between fork and exec this makes one system call, which touches no memory.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        command.spawn().map(Self)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Reads the address from the first line of output, in which the service or its agent says where it listens.
fn address(output: Option<impl Read>) -> Result<String, Failure> {
    let line =
        output.and_then(|output| BufReader::new(output).lines().next()).transpose()?.unwrap_or_default();
    match line.rsplit_once(" on ") {
        Some((_, address)) if address.starts_with("127.0.0.1:") => Ok(address.into()),
        _ => Err(Failure::unreachable(format!("the demo's service did not start: {line}"))),
    }
}
