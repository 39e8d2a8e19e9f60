//! The path that a span took through the service's code.
//!
//! Edges are in the order of their first hits, and a function's first edge is its entry. So the edges between two of
//! a function's own are those of the functions that it called there. Code that runs a second time leaves no mark, so
//! everything that is read from the order is evidence and not proof.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use spanfuzz_observation::{EdgeId, EdgeKey, EdgeTable, Span};

use super::Anchor;
use super::anchor::enclosing_function;

/// The edges of a span, with their functions. They are looked up only when a fault needs them.
pub struct SpanPath<'a> {
    span: &'a Span,
    table: &'a EdgeTable,
    hits: OnceCell<Vec<Hit<'a>>>,
}

pub(super) struct Hit<'a> {
    pub edge: EdgeId,
    pub key: &'a EdgeKey,
    /// Its position among all of the span's edges.
    index: usize,
    /// The position of its function's first edge.
    pub entry: usize,
    /// Whether it leads into a block of its own, as a branch that is taken does.
    pub taken: bool,
    /// Whether it ran more than once.
    pub repeated: bool,
}

impl<'a> SpanPath<'a> {
    pub fn new(span: &'a Span, table: &'a EdgeTable) -> Self {
        Self { span, table, hits: OnceCell::new() }
    }

    pub(super) fn hits(&self) -> &[Hit<'a>] {
        self.hits.get_or_init(|| {
            let mut hits: Vec<Hit> = Vec::with_capacity(self.span.edges.len());
            let mut entries = HashMap::new();
            for (index, &(edge, times)) in self.span.edges.iter().enumerate() {
                let Some(key) = self.table.key(edge) else { continue };
                // The path through a decoder that Rust derives shows only how the body was laid out.
                if key.function.starts_with('<') && key.function.contains("serde") {
                    continue;
                }
                let at = hits.len();
                let entry = *entries.entry((&key.file, &key.function)).or_insert(at);
                let taken = entry != at && !self.table.is_implicit(edge);
                hits.push(Hit { edge, key, index, entry, taken, repeated: times > 1 });
            }
            hits
        })
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'a EdgeKey> {
        self.span.edges.iter().filter_map(|&(edge, _)| self.table.key(edge))
    }

    pub(super) fn key(&self, at: usize) -> &'a EdgeKey {
        self.hits()[at].key
    }

    /// Returns how many hits precede the error status, or the response if the agent does not say.
    pub(super) fn end(&self) -> usize {
        let before_response = self.span.edges.len().saturating_sub(self.span.late_edges);
        let edges = self.span.error_site.as_ref().map_or(before_response, |site| site.edges_before);
        self.hits().partition_point(|hit| hit.index < edges)
    }

    /// Returns the positions of a function's own edges in a range.
    pub(super) fn own_edges(&self, entry: usize, range: Range<usize>) -> Vec<usize> {
        range.filter(|&at| self.hits()[at].entry == entry).collect()
    }

    pub(super) fn has_branch(&self, mut range: Range<usize>) -> bool {
        range.any(|at| self.hits()[at].entry != at)
    }

    pub(super) fn has_taken_branch(&self, range: Range<usize>) -> bool {
        self.hits()[range].iter().any(|hit| hit.taken)
    }

    /// Returns the anchor of a line in an edge's function.
    pub(super) fn anchor(&self, at: usize, line: u64) -> Anchor {
        let EdgeKey { file, function, .. } = self.key(at);
        let name = enclosing_function(function);
        let entries =
            self.hits().iter().enumerate().filter(|(at, hit)| hit.entry == *at).map(|(_, hit)| hit.key);
        let starts = entries
            .filter(|key| key.file == *file && enclosing_function(&key.function) == name)
            .map(|key| key.line);
        Anchor::new(file, function, line - starts.filter(|&start| start <= line).min().unwrap_or(line))
    }

    /// Returns the nearest edge at or above a line. Files are matched by their endings, because loggers and stacks
    /// give paths on the build machine.
    pub(super) fn before(&self, file: &str, line: u64) -> Option<usize> {
        let above = self.hits().iter().enumerate().filter(|(_, hit)| hit.key.line <= line);
        let shared = above.map(|(at, hit)| (shared_ending(&hit.key.file, file), hit.key.line, at));
        shared.filter(|(parts, ..)| *parts > 0).max().map(|(.., at)| at)
    }

    /// Returns the entry of a stack frame's function. The nearest edge may be in a closure above the line, so the
    /// name decides if it can. A stack has the package before the name, and may have no line.
    pub(super) fn entry_of(&self, file: &str, function: &str, line: u64) -> Option<usize> {
        let function = function.replace("[...]", "");
        let is_named = |key: &EdgeKey| {
            let package = function.strip_suffix(&key.function);
            package.is_some_and(|package| package.is_empty() || package.ends_with('.')) && key.file == file
        };
        let named = self.hits().iter().position(|hit| is_named(hit.key));
        named.or_else(|| self.before(file, line)).map(|at| self.hits()[at].entry)
    }
}

/// Returns the range between each two of a function's own edges that holds the edges of its callees.
pub(super) fn callee_ranges(own: &[usize]) -> impl DoubleEndedIterator<Item = Range<usize>> {
    own.windows(2).map(|pair| pair[0] + 1..pair[1]).filter(|range| !range.is_empty())
}

/// Returns how many trailing parts two paths have in common.
fn shared_ending(one: &str, other: &str) -> usize {
    one.rsplit('/').zip(other.rsplit('/')).take_while(|(one, other)| one == other).count()
}
