//! What the launcher and all clients see at once: the budget, the order to stop, who is alive, and whose turn it
//! is to look into a death.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use spanfuzz_executor::Budget;

use crate::era::BuildEpoch;

pub const MAX_CLIENTS: usize = 256;

const NOBODY: usize = usize::MAX;

pub struct SharedState {
    pub budget: Budget,
    /// Counts the new builds of the system.
    pub era: BuildEpoch,
    /// 0 until the client has started.
    pids: [AtomicI32; MAX_CLIENTS],
    /// The clients that hold an inquest, or wait to.
    inquests: [AtomicBool; MAX_CLIENTS],
    turn: AtomicUsize,
}

impl SharedState {
    /// Puts a board in memory that survives a fork. From now on, Ctrl-C and SIGTERM to this process or
    /// to any client stop the run.
    pub fn share(budget: Budget) -> io::Result<&'static Self> {
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        // SAFETY: this asks for new memory, and touches none.
        let memory = unsafe { libc::mmap(std::ptr::null_mut(), size_of::<Self>(), access, kind, -1, 0) };
        if memory == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let pids = [const { AtomicI32::new(0) }; MAX_CLIENTS];
        let inquests = [const { AtomicBool::new(false) }; MAX_CLIENTS];
        // SAFETY: the memory is large enough, aligned to a page, and never unmapped.
        let board: &Self = unsafe {
            memory.cast::<Self>().write(Self {
                budget,
                era: BuildEpoch::default(),
                pids,
                inquests,
                turn: NOBODY.into(),
            });
            &*memory.cast()
        };
        for signal in [libc::SIGINT, libc::SIGTERM] {
            // SAFETY: the handler only stores to an atomic.
            unsafe { signal_hook_registry::register(signal, || board.stop()) }?;
        }
        Ok(board)
    }

    pub fn stop(&self) {
        self.budget.stop();
    }

    pub fn is_stopped(&self) -> bool {
        self.budget.is_stopped()
    }

    pub fn ask_for_turn(&self, client: usize) {
        self.inquests[client].store(true, Relaxed);
    }

    pub fn take_turn(&self, client: usize) -> bool {
        self.turn.compare_exchange(NOBODY, client, Relaxed, Relaxed).is_ok()
    }

    /// Also for a client that died in its turn.
    pub fn end_turn(&self, client: usize) {
        self.inquests[client].store(false, Relaxed);
        let _ = self.turn.compare_exchange(client, NOBODY, Relaxed, Relaxed);
    }

    pub fn is_in_inquest(&self) -> bool {
        self.inquests.iter().any(|inquest| inquest.load(Relaxed))
    }

    /// Called by a client. From now on it dies with the launcher.
    pub fn enrol(&self, client: usize, launcher: u32) {
        // SAFETY: neither call touches memory.
        unsafe {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if std::os::unix::process::parent_id() != launcher {
                libc::_exit(1);
            }
        }
        self.pids[client].store(std::process::id() as i32, Relaxed);
    }

    /// Called by the launcher, for a process that takes the place of a client that died.
    pub fn hand_over(&self, client: usize, pid: i32) {
        self.pids[client].store(pid, Relaxed);
    }

    /// An ended client is not reaped here, so its process ID cannot pass to another before LibAFL signals it.
    pub fn has_ended(&self, client: usize) -> bool {
        let pid = self.pids[client].load(Relaxed);
        // SAFETY: all zeroes is a valid `siginfo_t`, and `waitid` writes only to it.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            pid != 0
                && libc::waitid(libc::P_PID, pid as libc::id_t, &mut info, flags) == 0
                && info.si_pid() != 0
        }
    }

    pub fn kill_clients(&self) {
        for pid in self.pids.iter().map(|pid| pid.load(Relaxed)).filter(|&pid| pid != 0) {
            // SAFETY: the call touches no memory, and the process is our own unreaped child.
            unsafe { libc::kill(pid, libc::SIGKILL) };
        }
    }
}
