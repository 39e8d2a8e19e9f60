//! What one function on the way to an error report did before it called the next.

use std::ops::Range;

use super::SpanPath;
use super::path::callee_ranges;

/// A branch further above a call than this many lines is not taken for the condition of that call.
const GUARD_LINES: u64 = 20;

/// A call within this many lines of a branch is inside the branch's block.
const BLOCK_LINES: u64 = 2;

/// The most calls of one function that count as possible sources of its error.
const MAX_SOURCES: usize = 3;

pub(super) struct Caller<'a> {
    path: &'a SpanPath<'a>,
    /// The line of the call, or 0 if the stack has no line numbers.
    line: u64,
    /// Its own edges up to the call. The first is its entry.
    own: Vec<usize>,
    /// What it called between its last edge and the call.
    pub after_last_edge: Range<usize>,
}

impl<'a> Caller<'a> {
    /// `end` is the position at which it made the call.
    pub fn new(path: &'a SpanPath<'a>, entry: usize, line: u64, end: usize) -> Self {
        let end = end.max(entry + 1);
        let own = path.own_edges(entry, entry..end);
        let after_last_edge = own[own.len() - 1] + 1..end;
        Self { path, line, own, after_last_edge }
    }

    /// Returns the function of a branch, as it was when it had just taken that branch.
    pub fn at_branch(path: &'a SpanPath<'a>, at: usize) -> Self {
        Self::new(path, path.hits()[at].entry, path.key(at).line, at + 1)
    }

    pub fn entry(&self) -> usize {
        self.own[0]
    }

    pub fn last_edge(&self) -> usize {
        self.own[self.own.len() - 1]
    }

    pub fn line(&self) -> u64 {
        if self.line == 0 { self.path.key(self.last_edge()).line } else { self.line }
    }

    fn is_taken_within(&self, at: usize, lines: u64) -> bool {
        let hit = &self.path.hits()[at];
        hit.taken && self.line().checked_sub(hit.key.line).is_some_and(|distance| distance <= lines)
    }

    /// Returns whether it took a branch shortly above the call, so that it may have decided on the error.
    pub fn is_guarded(&self) -> bool {
        self.own.iter().any(|&at| self.is_taken_within(at, GUARD_LINES))
    }

    /// Returns whether it called code that has branches. A function that only reports errors seldom does.
    pub fn has_worked(&self) -> bool {
        callee_ranges(&self.own).any(|range| self.path.has_branch(range))
    }

    /// Returns the ranges of the calls after which it at once took a branch, the latest first. The later ones may be
    /// tests of the error or its logging. The list ends with the call that returned the error, as far as can be told.
    pub fn sources(&self) -> Vec<Range<usize>> {
        let mut sources = Vec::new();
        for range in callee_ranges(&self.own).rev() {
            if !self.is_taken_within(range.end, GUARD_LINES) {
                continue;
            }
            let follows_a_check = self.path.hits()[range.start - 1].taken;
            let has_failed = self.path.has_taken_branch(range.clone());
            sources.push(range);
            if (has_failed && !follows_a_check) || sources.len() == MAX_SOURCES {
                break;
            }
        }
        sources
    }

    /// Returns whether the error arose below this function and was not handed to it: a callee took a branch, this
    /// function took one in turn, and the call is inside its last branch.
    pub fn has_received_the_error(&self) -> bool {
        self.is_taken_within(self.last_edge(), BLOCK_LINES)
            && self.sources().into_iter().any(|range| self.path.has_taken_branch(range))
    }

    /// Returns whether it can hold a handler in a variable, as Go's closures and `http.Handler`s do.
    pub fn may_hold_a_handler(&self) -> bool {
        let function = &self.path.key(self.entry()).function;
        let stem = function.trim_end_matches(|letter: char| letter.is_ascii_digit());
        stem.ends_with(".func") || function.ends_with(".ServeHTTP")
    }

    /// Returns whether a branch chose the call that returned the error, as in a router that is written as a switch.
    pub fn has_chosen_its_callee(&self) -> bool {
        self.sources().last().is_some_and(|range| self.path.hits()[range.start - 1].taken)
    }
}
