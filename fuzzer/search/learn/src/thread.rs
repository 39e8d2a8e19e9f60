//! The one thread that a model computes on, and its share of a core.

use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// candle walks a computation by recursion, and that of a long sequence is thousands of operations deep.
const STACK: usize = 64 << 20;

/// Against a busy thread on the same core, this leaves about a tenth.
const NICENESS: libc::c_int = 10;

/// candle spreads its work over the pool that it is called in, and outside any it starts one with a thread for
/// each core. So the model's thread is a pool of one.
pub fn start() -> Result<ThreadPool, ThreadPoolBuildError> {
    let builder = ThreadPoolBuilder::new().num_threads(1).stack_size(STACK).thread_name(|_| "learn".into());
    // Without a handler, a panic in the background would abort the client.
    builder.panic_handler(drop).build()
}

/// Holds the calling thread to a share of one core.
pub struct Throttle {
    share: f64,
    since: (Instant, Duration),
}

impl Throttle {
    pub fn new(share: f64) -> Self {
        // SAFETY: the call touches no memory. On Linux it applies to this thread alone.
        unsafe { libc::nice(NICENESS) };
        Self { share, since: (Instant::now(), cpu_time()) }
    }

    /// Sleeps until the work since the last call is within the share. Idle time earns no credit for later.
    pub fn rest(&mut self) {
        let (then, used) = self.since;
        std::thread::sleep(
            cpu_time().saturating_sub(used).div_f64(self.share).saturating_sub(then.elapsed()),
        );
        self.since = (Instant::now(), cpu_time());
    }
}

pub fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
