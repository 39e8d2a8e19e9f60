//! A command with all that it starts. It ends when it is dropped, and also when this process is killed.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use super::log::Log;
use super::{machine, poll};
use crate::cell::Variables;

/// Leads the job's process group, and kills that once its input closes, which even our own death brings about.
const GUARD: &str = "trap '' HUP INT TERM; echo; read -r _; kill -s KILL 0";

/// The environment and the cores of a trial's commands.
pub struct Shell {
    pub variables: Variables,
    pub cores: Vec<usize>,
}

impl Shell {
    pub fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.envs(&self.variables);
        machine::pin(&mut command, &self.cores);
        command
    }

    pub fn script(&self, script: &str) -> Command {
        let mut command = self.program("sh".as_ref());
        command.args(["-c", script]);
        command
    }
}

pub struct Job {
    guard: Child,
    pid: i32,
    /// With the CPU seconds of the command, and of all that it waited for.
    ended: Option<(ExitStatus, f64)>,
}

impl Job {
    pub fn start(mut command: Command, log: &Log) -> io::Result<Self> {
        let mut guard = Command::new("sh");
        guard.args(["-c", GUARD]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut guard = guard.spawn()?;
        // Its empty line says that signals to the group no longer end it.
        guard.stdout.as_mut().map_or(Ok(()), |said| io::Read::read_exact(said, &mut [0]))?;
        command.process_group(guard.id() as i32).stdin(Stdio::null()).stdout(log.pipe()?).stderr(log.pipe()?);
        Ok(Self { pid: command.spawn()?.id() as i32, guard, ended: None })
    }

    /// How the command has ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.ended = self.ended.or_else(|| {
            machine::reap(self.pid).map(|(status, cpu_seconds)| (ExitStatus::from_raw(status), cpu_seconds))
        });
        self.ended.map(|(status, _)| status)
    }

    pub async fn wait(&mut self, patience: Duration) -> Option<ExitStatus> {
        poll(patience, || self.status()).await
    }

    /// Whether anything is still running, be it only what the command left behind.
    pub fn is_busy(&self) -> bool {
        let group = self.group();
        machine::descendants().iter().any(|it| it.group == group && it.pid != group && !it.is_zombie)
    }

    pub fn cpu_seconds(&self) -> f64 {
        let members = machine::descendants().into_iter().filter(|it| it.group == self.group());
        self.ended.map_or(0.0, |(_, seconds)| seconds) + members.map(|it| it.cpu_seconds).sum::<f64>()
    }

    pub fn signal(&self, signal: i32) {
        machine::signal(-self.group(), signal);
    }

    /// It stays ours, since the guard is not reaped before the job is dropped.
    fn group(&self) -> i32 {
        self.guard.id() as i32
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        let _ = self.guard.wait();
    }
}
