//! Finds where an error came from when the code that made it has already returned.
//!
//! An error leaves each function by that function's last edge. The function that decided on it cannot be told from
//! the helpers, error constructors and deferred code that ran after it. But those take the same path whenever the
//! fault occurs, so the last edges of all of them together identify it. The earlier edges of each function depend on
//! the rest of the request, and are left out.

use std::ops::Range;

use super::SpanPath;
use super::path::callee_ranges;

/// The further back the search goes, the more it meets code that succeeded, whose path varies for a single fault.
const MAX_BRANCHES: usize = 4;
const MAX_FUNCTIONS: usize = 12;

/// The last edges of the functions that ran at the end of a range.
#[derive(Default)]
pub(super) struct Exits {
    /// The latest comes first.
    pub edges: Vec<usize>,
    /// Whether the search stopped at its limit, so that it may not have got as far as the handler.
    pub is_cut_off: bool,
    branches: usize,
}

impl Exits {
    pub fn of(path: &SpanPath, range: Range<usize>) -> Self {
        let mut exits = Self::default();
        exits.search(path, range);
        exits
    }

    /// Like [`of`](Self::of), for the range of a call. It includes the function that was called, however much ran
    /// after that function's last edge.
    pub fn of_call(path: &SpanPath, range: Range<usize>) -> Vec<usize> {
        let mut edges = Self::of(path, range.clone()).edges;
        if let Some(&last) = last_functions(path, range).first().and_then(|own| own.last())
            && !edges.contains(&last)
        {
            edges.push(last);
        }
        edges
    }

    fn search(&mut self, path: &SpanPath, range: Range<usize>) {
        for own in last_functions(path, range).iter().rev() {
            if self.branches == MAX_BRANCHES || self.edges.len() == MAX_FUNCTIONS {
                self.is_cut_off = true;
                return;
            }
            let last = own[own.len() - 1];
            self.branches += usize::from(can_decide(path, last));
            self.edges.push(last);
            for callee in failed_callees(path, own) {
                self.search(path, callee);
            }
        }
    }
}

/// A branch that ends a request is taken, and runs only once.
pub(super) fn can_decide(path: &SpanPath, at: usize) -> bool {
    let hit = &path.hits()[at];
    hit.taken && !hit.repeated
}

/// Returns the own edges of each function that is not followed by an edge of its caller, in the order of their calls.
fn last_functions(path: &SpanPath, range: Range<usize>) -> Vec<Vec<usize>> {
    let hits = path.hits();
    let mut open: Vec<Vec<usize>> = Vec::new();
    for at in range {
        let entry = hits[at].entry;
        // A function that is called many times may have been called again, and not resumed.
        let resumed = open.iter().rposition(|own| hits[own[0]].entry == entry);
        match resumed.filter(|&depth| depth + 1 == open.len() || !hits[entry].repeated) {
            Some(depth) => {
                open.truncate(depth + 1);
                open[depth].push(at);
            }
            None => open.push(vec![at]),
        }
    }
    open
}

/// Returns the ranges of the calls whose error a function may be passing on, the latest first.
fn failed_callees(path: &SpanPath, own: &[usize]) -> Vec<Range<usize>> {
    let Some(last) = callee_ranges(own).next_back() else { return Vec::new() };
    let (first, after) = (own[0], own[own.len() - 1] + 1);
    let mut callees = Vec::new();
    // A function that passes the check after a call, and then takes another branch, has failed by itself.
    if path.hits()[last.end].taken || !path.has_taken_branch(last.end..after) {
        callees.push(last.clone());
    }
    // Nearly all that middleware runs is one call, whatever it does afterwards.
    let main = callee_ranges(own).find(|range| 4 * range.len() > 3 * (after - first));
    if let Some(main) = main
        && !callees.contains(&main)
    {
        callees.push(main);
    }
    callees
}
