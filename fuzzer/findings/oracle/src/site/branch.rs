//! Finds the branch in a span's edges that decided to fail the request.
//!
//! Edges are in the order of their first hits. The deciding branch is followed by the callers' error checks, the
//! functions that write the error, and the middleware, all of which many faults share. It is preceded by edges that
//! depend on the rest of the request, and that vary for a single fault. So only that one edge is the site.

use std::cell::OnceCell;
use std::collections::HashMap;

use spanfuzz_observation::{EdgeKey, EdgeTable, Span};

use super::anchor::enclosing_function;
use super::names::{is_error_helper, is_helper, is_middleware};
use super::{Anchor, Site};

/// The edges of a span, with their functions. They are looked up only when a fault needs them.
pub struct SpanPath<'a> {
    span: &'a Span,
    table: &'a EdgeTable,
    hits: OnceCell<Vec<Hit<'a>>>,
}

struct Hit<'a> {
    key: &'a EdgeKey,
    /// The position of its function's first edge.
    entry: usize,
    /// Whether it leads into a block of its own, as a branch that is taken does.
    taken: bool,
    /// Whether it ran more than once.
    repeated: bool,
    /// Whether it runs inside a helper that reports errors.
    in_helper: bool,
    in_middleware: bool,
}

impl<'a> SpanPath<'a> {
    pub fn new(span: &'a Span, table: &'a EdgeTable) -> Self {
        Self { span, table, hits: OnceCell::new() }
    }

    fn hits(&self) -> &[Hit<'a>] {
        self.hits.get_or_init(|| {
            let mut hits: Vec<Hit> = Vec::with_capacity(self.span.edges.len());
            let mut functions = HashMap::new();
            // The entry of the helper that a branch led into. It is cleared when a function that was entered earlier
            // resumes.
            let mut helper = None;
            for &(edge, times) in &self.span.edges {
                let Some(key) = self.table.key(edge) else { continue };
                let at = hits.len();
                let function = functions.entry((&key.file, &key.function));
                let (entry, is_helper, in_middleware) = *function.or_insert_with(|| {
                    let mut names = key.file.rsplit('/').take(2).chain([&*key.function]);
                    (at, is_helper(&key.function), names.any(is_middleware))
                });
                helper = helper.filter(|&start| entry >= start);
                if is_helper && entry == at && hits.last().is_some_and(|last| last.taken && !last.in_helper) {
                    helper = helper.or(Some(at));
                }
                let taken = entry != at && !self.table.is_implicit(edge);
                let in_helper = is_helper || helper.is_some();
                hits.push(Hit { key, entry, taken, repeated: times > 1, in_helper, in_middleware });
            }
            hits
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a EdgeKey> {
        self.span.edges.iter().filter_map(|&(edge, _)| self.table.key(edge))
    }

    pub fn key(&self, at: usize) -> &'a EdgeKey {
        self.hits()[at].key
    }

    /// Returns whether a log statement at this edge reports an error that was decided elsewhere. That is so if it is
    /// in an error helper, or at the very start of a function that a branch led into.
    pub fn logs_for_others(&self, at: usize) -> bool {
        let hits = self.hits();
        let Hit { key, entry, in_helper, .. } = hits[at];
        is_error_helper(&key.function) || entry == at && (in_helper || at > 0 && hits[at - 1].taken)
    }

    pub fn is_middleware(&self, at: usize) -> bool {
        self.hits()[at].in_middleware
    }

    /// Returns whether the last code to run, other than helpers, was middleware.
    pub fn ends_in_middleware(&self) -> bool {
        self.hits()
            .iter()
            .rfind(|hit| hit.in_middleware || !hit.in_helper)
            .is_some_and(|hit| hit.in_middleware)
    }

    /// Returns whether the last branch before the response ran more than once. A branch that ends a request runs only
    /// once, so a repeated one cannot be the cause.
    pub fn ends_in_repeated_branch(&self) -> bool {
        let hits = self.hits();
        self.branch_before(self.edges_before_response().min(hits.len()))
            .is_some_and(|last| hits[last].repeated)
    }

    /// Returns the first line of an edge's function.
    pub fn function_start(&self, at: usize) -> u64 {
        self.key(self.hits()[at].entry).line
    }

    /// Returns the anchor of a line in an edge's function.
    pub fn anchor(&self, at: usize, line: u64) -> Anchor {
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
    pub fn before(&self, file: &str, line: u64) -> Option<usize> {
        let above = self.hits().iter().enumerate().filter(|(_, hit)| hit.key.line <= line);
        let shared = above.map(|(at, hit)| (shared_ending(&hit.key.file, file), hit.key.line, at));
        shared.filter(|(parts, ..)| *parts > 0).max().map(|(.., at)| at)
    }

    /// Returns how many edges the span had run when it responded.
    pub fn edges_before_response(&self) -> usize {
        self.span.edges.len().saturating_sub(self.span.late_edges)
    }

    /// Returns the site of the branch that decided on an error, given that the error exists by the edge at `end`.
    pub fn decision_before(&self, end: usize) -> Option<Site> {
        let hits = self.hits();
        let last = self.branch_before(end.min(hits.len()))?;
        let mut decision = last;
        // A check directly after a call only propagates the callee's decision, if the callee took a branch or wrote
        // the error.
        while let Some(inner) =
            self.branch_before(decision).filter(|&at| hits[at].entry > hits[decision].entry)
        {
            let wrote = hits[inner..decision].iter().any(|hit| hit.in_helper && hit.entry > inner);
            if !(hits[inner].taken && (hits[decision].taken || wrote)) {
                break;
            }
            decision = inner;
        }
        let Hit { key, taken, .. } = hits[decision];
        // A branch that is not taken may be a guard that every request passes, followed by a handler that always
        // fails.
        let next = hits
            .get(decision + 1)
            .filter(|next| !taken && !next.in_helper && !next.in_middleware && next.entry > decision);
        let detail = next.map(|next| next.key.function.clone()).unwrap_or_default();
        Some(Site {
            place: key.to_string(),
            anchor: Some(self.anchor(decision, key.line).with_detail(&enclosing_function(&detail))),
            detail,
            ..Site::at(&key.file, key.line)
        })
    }

    /// Returns the last branch edge before `end` that is not in a helper, in middleware or in deferred code.
    fn branch_before(&self, end: usize) -> Option<usize> {
        let hits = self.hits();
        let is_deferred = |hit: &Hit| {
            let parent = hit.key.function.rsplit_once('.').map(|(parent, _)| parent);
            !hit.taken && hits[..hit.entry].iter().any(|earlier| Some(&*earlier.key.function) == parent)
        };
        let decides = |hit: &Hit| !hit.in_helper && !hit.in_middleware && !is_deferred(hit);
        (0..end).rfind(|&at| hits[at].entry != at && decides(&hits[at]))
    }
}

/// Returns how many trailing parts two paths have in common.
fn shared_ending(one: &str, other: &str) -> usize {
    one.rsplit('/').zip(other.rsplit('/')).take_while(|(one, other)| one == other).count()
}
