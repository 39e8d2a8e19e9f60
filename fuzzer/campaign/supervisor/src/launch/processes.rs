//! Forks the client processes, replaces those that die, and makes sure that none outlives the launcher.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rustix::process::{
    Pid, Signal, WaitOptions, getpid, getppid, kill_process, set_parent_process_death_signal, waitpid,
};

/// A client that keeps dying is replaced at most this many times within [`RESPAWN_WINDOW`].
const MAX_RESPAWNS: usize = 5;
const RESPAWN_WINDOW: Duration = Duration::from_secs(60);

/// One slot for each client number. Dropping this kills the clients that are still running.
pub struct ClientProcesses(Vec<Slot>);

#[derive(Clone, Default)]
struct Slot {
    /// This is set until the process is reaped, so the ID cannot belong to any other process.
    pid: Option<Pid>,
    respawns: Vec<Instant>,
}

impl ClientProcesses {
    pub fn new(clients: usize) -> Self {
        Self(vec![Slot::default(); clients])
    }

    /// Forks a process that runs `main` and then exits. The kernel kills it if the launcher dies.
    pub fn spawn<E>(&mut self, client: usize, main: impl FnOnce() -> Result<(), E>) -> io::Result<()> {
        let launcher = getpid();
        // SAFETY: the launcher's other threads only serve sockets. The only lock of theirs that the child needs is
        // the allocator's, which is safe to use after a fork.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                let _ = set_parent_process_death_signal(Some(Signal::KILL));
                // The launcher may have died before the signal was set. A panic must not unwind into this
                // process's copy of the launcher's frames.
                let succeeded =
                    getppid() == Some(launcher) && matches!(catch_unwind(AssertUnwindSafe(main)), Ok(Ok(())));
                // SAFETY: the call touches no memory. Unlike `exit`, it runs nothing inherited from the launcher.
                unsafe { libc::_exit(if succeeded { 0 } else { 1 }) }
            }
            pid => {
                self.0[client].pid = Pid::from_raw(pid);
                Ok(())
            }
        }
    }

    /// Replaces a client that has exited, unless it has died too often. Returns whether a process was started.
    pub fn respawn<E>(&mut self, client: usize, main: impl FnOnce() -> Result<(), E>) -> bool {
        let respawns = &mut self.0[client].respawns;
        respawns.retain(|time| time.elapsed() < RESPAWN_WINDOW);
        if respawns.len() >= MAX_RESPAWNS {
            return false;
        }
        respawns.push(Instant::now());
        self.spawn(client, main).is_ok()
    }

    /// Reaps the processes that have exited, and returns the number of every client that now has no process.
    pub fn exited(&mut self) -> Vec<usize> {
        for slot in &mut self.0 {
            if slot.pid.is_some_and(|pid| !matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None))) {
                slot.pid = None;
            }
        }
        (0..self.0.len()).filter(|&client| self.0[client].pid.is_none()).collect()
    }

    pub fn is_any_running(&self) -> bool {
        self.0.iter().any(|slot| slot.pid.is_some())
    }
}

impl Drop for ClientProcesses {
    fn drop(&mut self) {
        for pid in self.0.iter().filter_map(|slot| slot.pid) {
            let _ = kill_process(pid, Signal::KILL);
            let _ = waitpid(Some(pid), WaitOptions::empty());
        }
    }
}
