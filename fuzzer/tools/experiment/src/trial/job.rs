//! A command and everything that it starts. They are killed when the job is dropped, or when this process is killed.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use procfs::process::Stat;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::time::sleep;

use super::linux::{self, Exit};
use super::log::Log;
use crate::cell::Variables;

pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// This script leads the job's process group, and kills the group when its input closes, as it does if we are killed.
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
        linux::pin(&mut command, &self.cores);
        command
    }

    pub fn script(&self, script: &str) -> Command {
        let mut command = self.program("sh".as_ref());
        command.args(["-c", script]);
        command
    }
}

pub struct Job {
    /// The guard is only reaped when the job is dropped, so no other process group can get its ID before then.
    guard: Child,
    pid: Pid,
    exit: Option<Exit>,
}

impl Job {
    pub fn start(mut command: Command, log: &Log) -> io::Result<Self> {
        let mut guard = Command::new("sh");
        guard.args(["-c", GUARD]).process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut guard = guard.spawn()?;
        // The guard prints an empty line once it ignores the signals that are sent to its group.
        if let Some(output) = &mut guard.stdout {
            output.read_exact(&mut [0])?;
        }
        command.process_group(guard.id() as i32).stdin(Stdio::null()).stdout(log.pipe()?).stderr(log.pipe()?);
        Ok(Self { pid: Pid::from_child(&command.spawn()?), guard, exit: None })
    }

    /// Returns the command's exit status, if it has exited.
    pub fn status(&mut self) -> Option<ExitStatus> {
        if self.exit.is_none() {
            self.exit = linux::try_wait(self.pid);
        }
        self.exit.map(|exit| exit.status)
    }

    pub async fn wait(&mut self, timeout: Duration) -> Option<ExitStatus> {
        wait_until(timeout, || self.status().is_some()).await;
        self.status()
    }

    /// Waits until the command and everything that it left in the background have exited.
    pub async fn wait_for_group(&self, timeout: Duration) {
        let has_exited = |process: Stat| process.pid == process.pgrp || process.state == 'Z';
        wait_until(timeout, || self.members().all(has_exited)).await;
    }

    pub fn cpu_seconds(&self) -> f64 {
        let running: f64 = self.members().map(|process| linux::cpu_seconds(&process)).sum();
        running + self.exit.map_or(0.0, |exit| exit.cpu_seconds)
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill_process_group(Pid::from_child(&self.guard), signal);
    }

    fn members(&self) -> impl Iterator<Item = Stat> {
        linux::descendants().into_iter().filter(|process| process.pgrp == self.guard.id() as i32)
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.guard.wait();
    }
}

async fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done()
        && let Some(left) = timeout.checked_sub(started.elapsed())
    {
        sleep(POLL_INTERVAL.min(left)).await;
    }
}
