//! A command in the background, which ends with the test.

use std::io::{BufRead, BufReader};
use std::process::Child;

use rustix::process::{Pid, kill_process};

use super::{Ran, Signal, Workspace, eventually};

pub struct Running(Option<Child>);

impl Running {
    pub fn spawn(work: &Workspace, line: &str) -> Self {
        Self(Some(work.command(line).spawn().unwrap()))
    }

    /// Starts a run, and returns once it has saved a summary with requests in it.
    pub fn start(work: &Workspace, line: &str) -> Self {
        let running = Self::spawn(work, line);
        eventually("the run sent requests", || work.summary()["requests"].as_u64() > Some(0));
        running
    }

    /// Starts `spanfuzz record` on a free port, and returns it with its `HOST:PORT`.
    pub fn recorder(work: &Workspace, flags: &str) -> (Self, String) {
        Self::listening(work, &format!("record --listen 127.0.0.1:0 {flags}"))
    }

    /// Starts a command whose first line says where it listens, and returns it with that `HOST:PORT`.
    pub fn listening(work: &Workspace, line: &str) -> (Self, String) {
        let mut running = Self::spawn(work, line);
        let stderr = running.0.as_mut().unwrap().stderr.as_mut().unwrap();
        let greeting = BufReader::new(stderr).lines().next().unwrap().unwrap();
        (running, greeting.split([' ', '/']).find(|word| word.starts_with("127.")).unwrap().into())
    }

    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    /// Returns the process IDs of the run's living clients.
    pub fn clients(&self) -> Vec<u32> {
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid())).unwrap();
        children.split_whitespace().map(|pid| pid.parse().unwrap()).filter(|&pid| is_alive(pid)).collect()
    }

    /// Sends a signal, and waits for the command to end.
    pub fn end(mut self, by: Signal) -> Ran {
        signal(self.pid(), by);
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.as_mut().map(|child| child.kill().and_then(|()| child.wait()));
    }
}

pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}
