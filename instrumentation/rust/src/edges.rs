//! Counts the edges that a thread runs while it works for a span.
//!
//! A probe touches only its own thread's counters, and takes no lock. The counters remember which of
//! them are in use, so the cost of clearing them depends only on the edges that ran.
//!
//! Before it calls the agent, a probe reads its thread's gate. That is 0 while nothing is recorded. Otherwise it is
//! the distance from each guard to its counter, so that the probe can see that the counter is saturated. Its lowest
//! bit asks for comparisons.

use std::cell::{Cell, UnsafeCell};
use std::fs::File;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

use crate::frames::Hit;
use crate::health;
use crate::keys::{Block, Table};

const MAX_COUNT: u32 = 255;

static GUARDS: AtomicPtr<u32> = AtomicPtr::new(ptr::null_mut());
static BLOCKS: AtomicPtr<Block> = AtomicPtr::new(ptr::null_mut());
static GUARD_COUNT: AtomicUsize = AtomicUsize::new(0);
static EDGE_COUNT: AtomicUsize = AtomicUsize::new(0);
/// Whether several guards stand for one edge, as those of a function that is compiled into several crates do.
static HAS_COPIES: AtomicBool = AtomicBool::new(false);
/// Returns the address of the calling thread's gate.
static GATE: OnceLock<extern "C" fn() -> *mut usize> = OnceLock::new();

thread_local! {
    static COUNTERS: UnsafeCell<Counters> = UnsafeCell::new(Counters::new());
    /// Points at `COUNTERS` while probes may use them, and is null while anything else does.
    static RECORDING: Cell<*mut Counters> = const { Cell::new(ptr::null_mut()) };
}

struct Counters {
    by_guard: Vec<u32>,
    /// The guards that were hit, in order. A probe must not allocate, because the allocator may itself have probes, so
    /// this has capacity for them all.
    touched: Vec<u32>,
    /// For each edge, 0 or its position plus 1 in the list that is being merged.
    positions: Vec<u32>,
}

impl Counters {
    fn new() -> Self {
        let guards = GUARD_COUNT.load(Relaxed);
        let positions = vec![0; EDGE_COUNT.load(Relaxed)];
        Self { by_guard: vec![0; guards], touched: Vec::with_capacity(guards), positions }
    }

    fn count(&mut self, guard: usize) {
        if let Some(hits) = self.by_guard.get_mut(guard) {
            // There is always capacity. The check lets the compiler leave the code that grows the list out of the
            // probe.
            if *hits == 0 && self.touched.len() < self.touched.capacity() {
                self.touched.push(guard as u32);
            }
            *hits = MAX_COUNT.min(*hits + 1);
        }
    }

    fn empty_into(&mut self, edges: &mut Vec<Hit>) {
        let guards = GUARDS.load(Relaxed);
        edges.extend(self.touched.drain(..).map(|guard| {
            // SAFETY: `count` has checked the guard's position.
            let index = unsafe { *guards.add(guard as usize) } - 1;
            (index, std::mem::take(&mut self.by_guard[guard as usize]) as u8)
        }));
    }

    fn merge(&mut self, edges: &mut Vec<Hit>) {
        let mut distinct = 0;
        for at in 0..edges.len() {
            let (index, hits) = edges[at];
            match &mut self.positions[index as usize] {
                position @ 0 => {
                    edges[distinct] = (index, hits);
                    distinct += 1;
                    *position = distinct as u32;
                }
                position => {
                    let total = &mut edges[*position as usize - 1].1;
                    *total = total.saturating_add(hits);
                }
            }
        }
        edges.truncate(distinct);
        for (index, _) in edges {
            self.positions[*index as usize] = 0;
        }
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        RECORDING.set(ptr::null_mut());
        set_gate(0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn spanfuzz_gate_init(address: extern "C" fn() -> *mut usize) {
    GATE.get_or_init(|| address);
}

fn set_gate(value: usize) {
    if let Some(address) = GATE.get() {
        // SAFETY: the gate is this thread's own.
        unsafe { address().write(value) };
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
    match unsafe { RECORDING.get().as_mut() } {
        _ if *guard == 0 => {}
        Some(counters) => {
            counters.count(ptr::from_ref(guard).addr().wrapping_sub(GUARDS.load(Relaxed).addr()) / 4)
        }
        None => health::see_unrecorded(*guard - 1),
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
    HAS_COPIES.store(table.guards.iter().filter(|guard| **guard != 0).count() > table.keys.len(), Relaxed);
    EDGE_COUNT.store(table.keys.len(), Relaxed);
    Ok(table)
}

/// Starts counting on this thread.
pub fn record(with_comparisons: bool) {
    let Ok(counters) = COUNTERS.try_with(UnsafeCell::get) else { return };
    RECORDING.set(counters);
    // SAFETY: as in the probe.
    let first = unsafe { (*counters).by_guard.as_ptr() }.expose_provenance();
    set_gate(first.wrapping_sub(GUARDS.load(Relaxed).addr()) | usize::from(with_comparisons));
}

/// Stops counting, and returns whether there is anything to collect.
pub fn pause() -> bool {
    // SAFETY: as in the probe.
    let Some(counters) = (unsafe { RECORDING.replace(ptr::null_mut()).as_ref() }) else { return false };
    set_gate(0);
    !counters.touched.is_empty()
}

/// Moves what this thread has counted to the end of `edges`. Returns whether the list is sure to have each edge once.
pub fn collect(edges: &mut Vec<Hit>) -> bool {
    let is_distinct = edges.is_empty() && !HAS_COPIES.load(Relaxed);
    with_counters(|counters| counters.empty_into(edges));
    is_distinct
}

/// Merges the entries of each edge, in order of first hit.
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
        let mut counters = Counters { by_guard: Vec::new(), touched: Vec::new(), positions: vec![0; 20] };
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
