//! The single thread on which a model computes, and the limit on its CPU time.

use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use rustix::time::{ClockId, clock_gettime};

/// candle traverses a computation recursively, and that of a long sequence is thousands of operations deep.
const STACK_SIZE: usize = 64 << 20;

/// With this niceness, the thread gets about a tenth of a core that it shares with a busy thread.
const NICENESS: i32 = 10;

/// Starts the model's thread as a pool of one. candle spreads its work over the pool that it is called in, and outside
/// any pool it would start a thread for each core.
pub fn start() -> Result<ThreadPool, ThreadPoolBuildError> {
    let builder =
        ThreadPoolBuilder::new().num_threads(1).stack_size(STACK_SIZE).thread_name(|_| "learn".into());
    // Without a handler, a panic in the background would abort the client.
    builder.panic_handler(drop).build()
}

/// Limits the calling thread to a share of one core.
pub struct Throttle {
    share: f64,
    last_call: Instant,
    cpu_time_at_last_call: Duration,
}

impl Throttle {
    pub fn new(share: f64) -> Self {
        // On Linux, this applies only to the calling thread. The share is enforced even if it fails.
        let _ = rustix::process::nice(NICENESS);
        Self { share, last_call: Instant::now(), cpu_time_at_last_call: cpu_time() }
    }

    /// Sleeps until the CPU time since the last call is within the share. Idle time is not saved up for later.
    pub fn pause(&mut self) {
        let used = cpu_time().saturating_sub(self.cpu_time_at_last_call);
        std::thread::sleep(used.div_f64(self.share).saturating_sub(self.last_call.elapsed()));
        self.last_call = Instant::now();
        self.cpu_time_at_last_call = cpu_time();
    }
}

pub fn cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
