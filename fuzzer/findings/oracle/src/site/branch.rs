//! Finds, in the edges of a span, the branch that decided on an error.
//!
//! The edges come in the order of their first hits. After the deciding branch come the callers' checks that pass
//! the error on, the functions that write it, and the middleware: many faults share those. Before it comes
//! whatever else the request held: one fault has many of those. So the site is that one edge.

use std::cell::OnceCell;
use std::collections::HashMap;

use spanfuzz_observation::{EdgeKey, EdgeTable, Span};

use super::anchor::outer;
use super::names::{is_error_helper, is_helper, is_middleware};
use super::{Anchor, Site};

/// The edges of a span, with their functions. They are only looked up if a fault needs them.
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
    /// Whether it runs within a helper that reports an error.
    reporting: bool,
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
            // The entry of the helper that a branch led into, until a function that was entered before it goes on.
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
                if is_helper && entry == at && hits.last().is_some_and(|last| last.taken && !last.reporting) {
                    helper = helper.or(Some(at));
                }
                let taken = entry != at && !self.table.is_implicit(edge);
                let reporting = is_helper || helper.is_some();
                hits.push(Hit { key, entry, taken, repeated: times > 1, reporting, in_middleware });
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

    /// Whether a statement at this edge logs what others decided: it is in a helper, or in a function that a branch
    /// led into and that logs whatever it is given.
    pub fn logs_for_others(&self, at: usize) -> bool {
        let hits = self.hits();
        let Hit { key, entry, reporting, .. } = hits[at];
        is_error_helper(&key.function) || entry == at && (reporting || at > 0 && hits[at - 1].taken)
    }

    pub fn is_middleware(&self, at: usize) -> bool {
        self.hits()[at].in_middleware
    }

    /// Whether middleware had the last word.
    pub fn ends_in_middleware(&self) -> bool {
        self.hits()
            .iter()
            .rfind(|hit| hit.in_middleware || !hit.reporting)
            .is_some_and(|hit| hit.in_middleware)
    }

    /// Whether the last branch before the answer ran more than once. One that ends a request runs only once.
    pub fn ends_in_repeated_branch(&self) -> bool {
        let hits = self.hits();
        self.branch_before(self.answered_at().min(hits.len())).is_some_and(|last| hits[last].repeated)
    }

    /// The first line of an edge's function.
    pub fn function_start(&self, at: usize) -> u64 {
        self.key(self.hits()[at].entry).line
    }

    /// The home of a line in an edge's function.
    pub fn anchor(&self, at: usize, line: u64) -> Anchor {
        let EdgeKey { file, function, .. } = self.key(at);
        let name = outer(function);
        let entries =
            self.hits().iter().enumerate().filter(|(at, hit)| hit.entry == *at).map(|(_, hit)| hit.key);
        let starts =
            entries.filter(|key| key.file == *file && outer(&key.function) == name).map(|key| key.line);
        Anchor::new(file, function, line - starts.filter(|&start| start <= line).min().unwrap_or(line))
    }

    /// The edge that is nearest above a line. Loggers and stacks name a file by its place on some disk.
    pub fn before(&self, file: &str, line: u64) -> Option<usize> {
        let above = self.hits().iter().enumerate().filter(|(_, hit)| hit.key.line <= line);
        let shared = above.map(|(at, hit)| (shared_ending(&hit.key.file, file), hit.key.line, at));
        shared.filter(|(parts, ..)| *parts > 0).max().map(|(.., at)| at)
    }

    /// How many edges it had run when it answered.
    pub fn answered_at(&self) -> usize {
        self.span.edges.len().saturating_sub(self.span.late_edges)
    }

    /// The site of the error that is known of at an edge.
    pub fn decision_before(&self, end: usize) -> Option<Site> {
        let hits = self.hits();
        let last = self.branch_before(end.min(hits.len()))?;
        let mut decision = last;
        // A check straight after a call passes on what the callee decided, if that took a branch or wrote the error.
        while let Some(inner) =
            self.branch_before(decision).filter(|&at| hits[at].entry > hits[decision].entry)
        {
            let wrote = hits[inner..decision].iter().any(|hit| hit.reporting && hit.entry > inner);
            if !(hits[inner].taken && (hits[decision].taken || wrote)) {
                break;
            }
            decision = inner;
        }
        let Hit { key, taken, .. } = hits[decision];
        // A branch that is not taken may be a guard that every request passes, before a handler that always fails.
        let next = hits
            .get(decision + 1)
            .filter(|next| !taken && !next.reporting && !next.in_middleware && next.entry > decision);
        let detail = next.map(|next| next.key.function.clone()).unwrap_or_default();
        Some(Site {
            place: key.to_string(),
            anchor: Some(self.anchor(decision, key.line).and(&outer(&detail))),
            detail,
            ..Site::at(&key.file, key.line)
        })
    }

    /// The last edge that is a way out of a branch, in code that is no helper, no middleware and not deferred.
    fn branch_before(&self, end: usize) -> Option<usize> {
        let hits = self.hits();
        let is_deferred = |hit: &Hit| {
            let parent = hit.key.function.rsplit_once('.').map(|(parent, _)| parent);
            !hit.taken && hits[..hit.entry].iter().any(|earlier| Some(&*earlier.key.function) == parent)
        };
        let decides = |hit: &Hit| !hit.reporting && !hit.in_middleware && !is_deferred(hit);
        (0..end).rfind(|&at| hits[at].entry != at && decides(&hits[at]))
    }
}

/// How many parts two paths have in common at their ends.
fn shared_ending(one: &str, other: &str) -> usize {
    one.rsplit('/').zip(other.rsplit('/')).take_while(|(one, other)| one == other).count()
}
