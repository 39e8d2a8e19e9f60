//! Counts the edges that a thread runs while it works for a span.
//!
//! A probe touches only its own thread's counters, and takes no lock. The counters remember which of
//! them are in use, so the cost of clearing them depends only on the edges that ran.

use std::cell::{Cell, UnsafeCell};
use std::fs::File;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::frames::Hit;
use crate::keys::{Block, Table};

static GUARDS: AtomicPtr<u32> = AtomicPtr::new(ptr::null_mut());
static BLOCKS: AtomicPtr<Block> = AtomicPtr::new(ptr::null_mut());
static GUARD_COUNT: AtomicUsize = AtomicUsize::new(0);
static EDGE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// How many spans are recording. A function that finds 0 here on entry skips its probes.
#[unsafe(export_name = "__sancov_should_track")]
pub static OPEN_SPANS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static COUNTERS: UnsafeCell<Counters> = UnsafeCell::new(Counters::new(EDGE_COUNT.load(Relaxed)));
    /// Points at `COUNTERS` while probes may use them, and is null while anything else does.
    static RECORDING: Cell<*mut Counters> = const { Cell::new(ptr::null_mut()) };
}

struct Counters {
    hits: Vec<u8>,
    /// This has capacity for every edge. A probe must not allocate, because the allocator may itself have probes.
    touched: Vec<u32>,
}

impl Counters {
    fn new(edges: usize) -> Self {
        Self { hits: vec![0; edges], touched: Vec::with_capacity(edges) }
    }

    fn add(&mut self, index: u32, count: u8) {
        if let Some(hits) = self.hits.get_mut(index as usize) {
            // There is always capacity. The check lets the compiler leave the code that grows the list out of the
            // probe.
            if *hits == 0 && self.touched.len() < self.touched.capacity() {
                self.touched.push(index);
            }
            *hits = hits.saturating_add(count);
        }
    }

    fn empty_into(&mut self, edges: &mut Vec<Hit>) {
        let hits = &mut self.hits[..];
        edges.extend(self.touched.iter().map(|index| (*index, std::mem::take(&mut hits[*index as usize]))));
        self.touched.clear();
    }

    fn merge(&mut self, edges: &mut Vec<Hit>) {
        for (index, count) in edges.drain(..) {
            self.add(index, count);
        }
        self.empty_into(edges);
    }
}

/// This is called before `main`, with the bounds of the program's guards.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_trace_pc_guard_init(start: *mut u32, end: *mut u32) {
    GUARDS.store(start, Relaxed);
    GUARD_COUNT.store((end.addr() - start.addr()) / 4, Relaxed);
}

/// This is called right afterwards, with the bounds of the table of blocks.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_pcs_init(start: *mut Block, end: *mut Block) {
    let fits = (end.addr() - start.addr()) / size_of::<Block>() == GUARD_COUNT.load(Relaxed);
    BLOCKS.store(if fits { start } else { ptr::null_mut() }, Relaxed);
}

/// The probe. A block that starts no edge has a guard of 0.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_trace_pc_guard(guard: &u32) {
    // SAFETY: the counters belong to this thread, and nothing else uses them while it records.
    if let (Some(counters), 1..) = (unsafe { RECORDING.get().as_mut() }, *guard) {
        counters.add(*guard - 1, 1);
    }
}

/// Gives each guard the index of its edge. This must be called once, before any span opens.
///
/// Calling this also makes the linker use the probe above instead of its weak stub.
#[inline(never)]
pub fn activate() -> Result<Table, String> {
    let blocks = BLOCKS.load(Relaxed);
    let count = GUARD_COUNT.load(Relaxed);
    if blocks.is_null() || count == 0 {
        return Err(
            "there are no edges, because this program was not built by `spanfuzz build -- cargo build`, \
                    or SPANFUZZ_INCLUDE and SPANFUZZ_EXCLUDE left no crate in"
                .into(),
        );
    }
    // SAFETY: the table has an entry for each guard, and is constant.
    let blocks = unsafe { std::slice::from_raw_parts(blocks, count) };
    let table = File::open("/proc/self/exe").and_then(|program| Table::read(program, blocks));
    let table = table.map_err(|error| format!("cannot read the edges from /proc/self/exe: {error}"))?;
    if table.keys.is_empty() {
        return Err(
            "there are no edges, because the program has lost its symbols; do not run `strip` on it".into()
        );
    }
    // SAFETY: there are `count` guards, and no probe reads one until a span is open.
    unsafe { GUARDS.load(Relaxed).copy_from(table.guards.as_ptr(), count) };
    EDGE_COUNT.store(table.keys.len(), Relaxed);
    Ok(table)
}

/// Starts counting on this thread.
pub fn record() {
    RECORDING.set(COUNTERS.try_with(UnsafeCell::get).unwrap_or_default());
}

/// Stops counting, and returns whether there is anything to collect.
pub fn pause() -> bool {
    // SAFETY: as in the probe.
    unsafe { RECORDING.replace(ptr::null_mut()).as_ref() }
        .is_some_and(|counters| !counters.touched.is_empty())
}

/// Moves what this thread has counted to the end of `edges`.
pub fn collect(edges: &mut Vec<Hit>) {
    with_counters(|counters| counters.empty_into(edges));
}

/// Merges the entries of each edge, in order of first hit. This thread must have nothing to collect.
pub fn merge(edges: &mut Vec<Hit>) {
    with_counters(|counters| counters.merge(edges));
}

fn with_counters(action: impl FnOnce(&mut Counters)) {
    pause();
    // SAFETY: the probes have just been disabled, and neither action re-enters this function.
    let _ = COUNTERS.try_with(|counters| action(unsafe { &mut *counters.get() }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_build_says_why_it_has_no_edges() {
        assert!(activate().err().unwrap().contains("not built by `spanfuzz build -- cargo build`"));
    }

    #[test]
    fn merging_keeps_the_order_of_first_hits_and_saturates() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut counters = Counters::new(20);
        for _ in 0..500 {
            let mut edges: Vec<Hit> =
                (0..random.usize(..60)).map(|_| (random.u32(..20), random.u8(1..))).collect();
            let mut expected: Vec<Hit> = Vec::new();
            for &(index, count) in &edges {
                match expected.iter_mut().find(|hit| hit.0 == index) {
                    Some(hit) => hit.1 = hit.1.saturating_add(count),
                    None => expected.push((index, count)),
                }
            }
            counters.merge(&mut edges);
            assert_eq!(edges, expected);
        }
    }
}
