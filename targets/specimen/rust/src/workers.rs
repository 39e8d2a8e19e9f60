//! The workers that live as long as the service.

use std::hint::black_box;
use std::sync::{self, LazyLock};

use tokio::sync::{mpsc, oneshot};

type Job = Box<dyn FnOnce() + Send>;

static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, mut jobs) = mpsc::channel::<Job>(16);
    tokio::spawn(async move {
        while let Some(job) = jobs.recv().await {
            job();
        }
    });
    sender
});

static STRAYS: LazyLock<sync::mpsc::Sender<()>> = LazyLock::new(|| {
    let (sender, strays) = sync::mpsc::channel();
    std::thread::spawn(move || strays.iter().for_each(stray_work));
    sender
});

/// This gives each byte one of eight classes.
static CLASSES: LazyLock<[u8; 256]> = LazyLock::new(|| std::array::from_fn(|byte| (byte * 5 % 8) as u8));

pub fn start() {
    LazyLock::force(&JOBS);
    LazyLock::force(&STRAYS);
    LazyLock::force(&CLASSES);
}

pub async fn in_worker<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (reply, outcome) = oneshot::channel();
    JOBS.send(Box::new(move || _ = reply.send(work()))).await.ok()?;
    outcome.await.ok()
}

pub fn table_work(s: &[u8]) -> bool {
    let class = |at: usize| CLASSES[usize::from(s[at])];
    s.len() >= 7
        && class(0) == 3
        && class(1) == 6
        && class(2) == 2
        && class(3) == 7
        && class(4) == 4
        && class(5) == 2
        && class(6) == 3
}

pub async fn stray() {
    let _ = STRAYS.send(());
}

fn stray_work((): ()) {
    black_box("stray");
}
