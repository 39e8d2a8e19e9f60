//! Checks the property that the whole fuzzer relies on: a request's edges do not depend on what else the service is doing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::future::join_all;
use spanfuzz_executor::{Execute, Setup};
use spanfuzz_ir::Sequence;

use super::{Probe, eventually};

const CROWD: usize = 64;

/// Sends `subject` in isolation, and then among 64 of the `others` while `untagged` is called in a loop. With
/// `second_fuzzer`, another subscriber does the same concurrently. Returns the stable edges of the subject's last step,
/// which must be the same each time.
pub fn assert_isolated(
    setup: &Setup,
    subject: &Sequence,
    others: &[Sequence],
    untagged: impl Fn() + Sync,
    second_fuzzer: bool,
) -> BTreeSet<String> {
    let probe = Probe::with(setup);
    let alone = stable_edges(&probe, subject, &[]);
    assert!(!alone.is_empty());

    let crowd: Vec<_> = others.iter().cycle().take(CROWD).cloned().collect();
    let done = AtomicBool::new(false);
    let busy = AtomicUsize::new(0);
    let load = |work: &dyn Fn()| {
        work();
        busy.fetch_add(1, Relaxed);
        while !done.load(Relaxed) {
            work();
        }
    };
    let crowded = std::thread::scope(|scope| {
        scope.spawn(|| load(&untagged));
        if second_fuzzer {
            scope.spawn(|| {
                let second = Probe::with(setup);
                load(&|| assert_eq!(stable_edges(&second, subject, &crowd), alone, "for the second fuzzer"));
            });
        }
        let _stop = Stop(&done);
        eventually("the load began", || busy.load(Relaxed) == 1 + usize::from(second_fuzzer));
        stable_edges(&probe, subject, &crowd)
    });
    assert_eq!(crowded, alone);

    let theirs = others.iter().flat_map(|other| stable_edges(&probe, other, &[]));
    assert!(
        theirs.filter(|edge| !alone.contains(edge)).count() > 0,
        "the crowd runs nothing that could leak"
    );
    alone
}

/// Ends the load, also when the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Returns the edges that appear in at least 3 of 5 runs, each sent in the middle of the crowd.
fn stable_edges(probe: &Probe, subject: &Sequence, crowd: &[Sequence]) -> BTreeSet<String> {
    let (before, after) = crowd.split_at(crowd.len() / 2);
    let mut counts = BTreeMap::<String, usize>::new();
    for _ in 0..5 {
        let all =
            before.iter().chain([subject]).chain(after).map(|sequence| probe.executor.execute(sequence));
        let runs = probe.runtime.block_on(join_all(all));
        assert!(runs.iter().flat_map(|run| &run.exchanges).all(|exchange| exchange.trace.is_complete()));
        let last = runs[before.len()].exchanges.last().unwrap();
        for key in probe.keys(&last.trace) {
            *counts.entry(key).or_default() += 1;
        }
    }
    counts.into_iter().filter(|&(_, count)| count >= 3).map(|(key, _)| key).collect()
}
