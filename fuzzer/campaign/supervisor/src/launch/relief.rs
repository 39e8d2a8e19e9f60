//! Forks a new client in the place of one that died.

use std::time::{Duration, Instant};

use super::SharedState;

/// A client that keeps dying is given up: it is replaced at most this often within that time.
const MAX_DEATHS: usize = 5;
const MEMORY: Duration = Duration::from_secs(60);

pub struct Respawner<'a> {
    board: &'a SharedState,
    /// Runs in the new process, with its number, and never returns.
    be_client: &'a dyn Fn(usize),
    /// For each client, the process that was last forked here, and its late deaths.
    posts: Vec<(Option<i32>, Vec<Instant>)>,
}

impl<'a> Respawner<'a> {
    pub fn new(board: &'a SharedState, clients: usize, be_client: &'a dyn Fn(usize)) -> Self {
        Self { board, be_client, posts: vec![Default::default(); clients] }
    }

    /// Returns whether it did.
    pub fn replace(&mut self, client: usize) -> bool {
        let (process, deaths) = &mut self.posts[client];
        deaths.retain(|death| death.elapsed() < MEMORY);
        if deaths.len() >= MAX_DEATHS || self.board.is_stopped() {
            return false;
        }
        deaths.push(Instant::now());
        // SAFETY: the launcher's other threads only serve sockets. Of the locks that they take, the child uses just
        // the allocator's, which the C library makes whole across a fork.
        match unsafe { libc::fork() } {
            -1 => return false,
            0 => (self.be_client)(client),
            pid => {
                self.board.hand_over(client, pid);
                process.replace(pid).into_iter().for_each(reap);
            }
        }
        true
    }
}

/// LibAFL ends and reaps only the processes that it forked itself.
impl Drop for Respawner<'_> {
    fn drop(&mut self) {
        for (client, (process, _)) in self.posts.iter().enumerate() {
            if let Some(pid) = *process {
                self.board.hand_over(client, 0);
                reap(pid);
            }
        }
    }
}

fn reap(pid: i32) {
    // SAFETY: neither call touches memory, and the process is our own unreaped child.
    unsafe {
        libc::kill(pid, libc::SIGKILL);
        libc::waitpid(pid, std::ptr::null_mut(), 0);
    }
}
