//! Serves `/WAY/N`, where WAY names one way for a long-lived worker to get its items.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, broadcast, mpsc};
use tokio::task::yield_now;

/// A number, and where to say that it has been dealt with.
type Job = (u32, mpsc::Sender<()>);

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let mut app = Router::new();
    let mut queue = |way: &str| {
        let (sender, jobs) = mpsc::channel::<Job>(4);
        let submit = async move |Path(n): Path<u32>| {
            let (done, mut finished) = mpsc::channel(1);
            sender.send((n, done)).await.unwrap();
            finished.recv().await;
        };
        app = std::mem::take(&mut app).route(&format!("/{way}/{{n}}"), axum::routing::get(submit));
        jobs
    };
    tokio::spawn(plain(queue("plain")));
    tokio::spawn(selecting(queue("select")));
    let (left, right) = (plain(queue("left")), plain(queue("right")));
    tokio::spawn(async { tokio::join!(left, right) });
    let mut jobs = queue("concurrent");
    tokio::spawn(stream::poll_fn(move |context| jobs.poll_recv(context)).for_each_concurrent(8, process));
    let mut jobs = queue("thread");
    std::thread::spawn(move || {
        while let Some((n, _done)) = jobs.blocking_recv() {
            work(n);
        }
    });
    share(queue("shared"));
    tokio::spawn(relay(queue("broadcast")));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, app).await
}

async fn plain(mut jobs: mpsc::Receiver<Job>) {
    while let Some(job) = jobs.recv().await {
        process(job).await;
    }
}

async fn selecting(mut jobs: mpsc::Receiver<Job>) {
    let mut ticks = tokio::time::interval(Duration::from_millis(1));
    loop {
        tokio::select! {
            biased;
            _ = ticks.tick() => work(3),
            Some(job) = jobs.recv() => {
                tokio::time::sleep(Duration::from_millis(1)).await;
                process(job).await;
            }
        }
    }
}

/// Three workers share the receiver, and a pool of two connections.
fn share(jobs: mpsc::Receiver<Job>) {
    let (release, connections) = mpsc::unbounded_channel();
    for connection in 0..2 {
        release.send(connection).unwrap();
    }
    let receivers = Arc::new((Mutex::new(jobs), Mutex::new(connections)));
    for _ in 0..3 {
        let (receivers, release) = (receivers.clone(), release.clone());
        tokio::spawn(async move {
            loop {
                let job = receivers.0.lock().await.recv().await.unwrap();
                let connection = receivers.1.lock().await.recv().await.unwrap();
                process(job).await;
                release.send(connection).unwrap();
            }
        });
    }
}

async fn relay(mut jobs: mpsc::Receiver<Job>) {
    let (sender, mut events) = broadcast::channel(1024);
    tokio::spawn(async move {
        while let Ok(job) = events.recv().await {
            process(job).await;
        }
    });
    while let Some(job) = jobs.recv().await {
        sender.send(job).unwrap();
    }
}

async fn process((n, _done): Job) {
    yield_now().await;
    work(n);
}

fn work(n: u32) {
    match n {
        1 => black_box("one"),
        2 => black_box("two"),
        _ => black_box("a timer's"),
    };
}
