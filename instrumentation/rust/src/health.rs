//! Where coverage is lost: in code that runs for no known request, and in libraries that have no hook.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::frames::Gap;
use crate::keys::Table;
use crate::scope::{self, Cause};

const LOST_WORK: u8 = 1;
const MAX_GAPS: usize = 64;
const WATCH_TIME: Duration = Duration::from_secs(10);
/// The clock is read once in so many edges.
const CLOCK_INTERVAL: u64 = 1024;
const LOST_WORK_ADVICE: &str = "The agent follows tokio's tasks and its mpsc and broadcast channels. Use those, or wrap \
    the work of a thread or another pool in `spanfuzz_agent::follow`, as docs/rust.md shows.";

/// While this is not 0, every probe calls the agent. `wrapper/preload/reports.ll` adds it to the gate, as a bit of its own.
#[unsafe(export_name = "spanfuzz_watching")]
static WATCHING: AtomicU64 = AtomicU64::new(0);
const WATCHING_BIT: u64 = 2;

static WATCH: OnceLock<Watch> = OnceLock::new();

struct Watch {
    began: Instant,
    /// When the watch ends, in milliseconds after `began`.
    end: AtomicU64,
    /// The edges that ran for no known cause, by the index of the first such edge in their task or thread.
    counts: Vec<AtomicU64>,
}

thread_local! {
    static CALLS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// A probe calls this on a thread that is not recording. It must not allocate.
#[cold]
pub fn see_unrecorded(edge: u32) {
    let Some(watch) = WATCH.get() else { return };
    if CALLS.replace(CALLS.get() + 1).is_multiple_of(CLOCK_INTERVAL)
        && watch.began.elapsed().as_millis() > watch.end.load(Relaxed).into()
    {
        WATCHING.store(0, Relaxed);
    }
    scope::with_current(|scope| {
        if scope.assignment.try_borrow().is_ok_and(|assignment| matches!(assignment.cause, Cause::Unknown)) {
            let first = scope.stray_edge.get().unwrap_or(edge);
            scope.stray_edge.set(Some(first));
            watch.counts[first as usize].fetch_add(1, Relaxed);
        }
    });
}

/// What one link has been told.
#[derive(Default)]
pub struct Health(BTreeMap<&'static str, u64>);

impl Health {
    /// Returns the gaps with their counts since the last call, and watches for the next one.
    pub fn take(&mut self, table: &'static Table) -> Vec<Gap<'static>> {
        let watch = WATCH.get_or_init(|| Watch {
            began: Instant::now(),
            end: 0.into(),
            counts: table.keys.iter().map(|_| 0.into()).collect(),
        });
        watch.end.store((watch.began.elapsed() + WATCH_TIME).as_millis() as u64, Relaxed);
        WATCHING.store(WATCHING_BIT, Relaxed);

        let mut totals = BTreeMap::new();
        for (key, count) in table.keys.iter().zip(&watch.counts) {
            if let count @ 1.. = count.load(Relaxed) {
                *totals.entry(key.function).or_default() += count;
            }
        }
        let mut gaps: Vec<_> = table.health.lines().filter_map(library_gap).collect();
        for (name, total) in &totals {
            let count = total - self.0.get(name).unwrap_or(&0);
            if count > 0 {
                gaps.push(Gap { kind: LOST_WORK, name, count, advice: LOST_WORK_ADVICE });
            }
        }
        self.0 = totals;
        gaps.truncate(MAX_GAPS);
        gaps
    }
}

/// Reads a line of the section `.spanfuzz.health`: the kind, the name and the advice, separated by tabs.
fn library_gap(line: &str) -> Option<Gap<'_>> {
    let mut fields = line.split('\t');
    Some(Gap { kind: fields.next()?.parse().ok()?, name: fields.next()?, count: 0, advice: fields.next()? })
}
