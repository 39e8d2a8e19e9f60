//! The edges that any request has run, tagged or not, under `SPANFUZZ_TOTAL`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::frames::Hit;

/// Whether each edge has run, by edge index.
static RUN: OnceLock<Vec<AtomicBool>> = OnceLock::new();

pub fn start(edges: usize) {
    RUN.get_or_init(|| (0..edges).map(|_| false.into()).collect());
}

pub fn is_counted() -> bool {
    RUN.get().is_some()
}

pub fn add(edges: &[Hit]) {
    let Some(run) = RUN.get() else { return };
    let flags = edges.iter().filter_map(|(index, _)| run.get(*index as usize));
    for flag in flags.filter(|flag| !flag.load(Relaxed)) {
        flag.store(true, Relaxed);
    }
}

pub fn indices() -> impl Iterator<Item = u32> {
    (0..).zip(RUN.get().into_iter().flatten()).filter(|(_, flag)| flag.load(Relaxed)).map(|(index, _)| index)
}
