//! Finds the site of an error that a service reported by its status or in its log.

use spanfuzz_observation::{ErrorSite, Exchange, Log};

use super::caller::Caller;
use super::frame::{frames, is_exception};
use super::stack::own_frames;
use super::trail::Trail;
use super::{Site, SpanPath, wording};

/// The methods by which Go and Java set a status. A service's own version of one only wraps the server's.
const STATUS_SETTERS: [&str; 3] = [".WriteHeader", ".setStatus", ".sendError"];

/// The most layers of a service's own logger that are followed without a stack.
const MAX_LOGGER_LAYERS: usize = 4;

/// The service's own part of a stack.
struct Calls<'a> {
    /// The innermost chain of calls that no library interrupts, innermost first.
    chain: Vec<Caller<'a>>,
    /// The entries of the functions further out.
    outer: Vec<usize>,
}

impl<'a> Calls<'a> {
    /// `end` is the position at which the stack was taken, if that is known.
    fn read(stack: &str, path: &'a SpanPath<'a>, mut end: Option<usize>) -> Option<Self> {
        let frames = frames(stack);
        let mut calls = Self { chain: Vec::new(), outer: Vec::new() };
        let mut previous = None;
        for (depth, frame) in own_frames(&frames, path) {
            let Some(entry) = path.entry_of(frame.file, frame.function, frame.line) else { continue };
            if STATUS_SETTERS.iter().any(|setter| frame.function.ends_with(setter)) {
                continue;
            }
            let is_adjacent = previous.is_none_or(|previous| previous + 1 == depth);
            if !is_adjacent || frames[depth].follows_gap && previous.is_some() || !calls.outer.is_empty() {
                calls.outer.push(entry);
                continue;
            }
            let until = end.filter(|&end| end > entry).unwrap_or_else(|| reach(path, entry, frame.line));
            calls.chain.push(Caller::new(path, entry, frame.line, until));
            // The entry of a function that had run before does not show when this call was made.
            end = if path.hits()[entry].repeated { end } else { Some(entry) };
            previous = Some(depth);
        }
        (!calls.chain.is_empty()).then_some(calls)
    }
}

/// Returns the position just after the last edge that a function hit at or above a line.
fn reach(path: &SpanPath, entry: usize, line: u64) -> usize {
    let own = path.own_edges(entry, entry..path.hits().len());
    own.into_iter().rfind(|&at| path.key(at).line <= line).unwrap_or(entry) + 1
}

impl Site {
    /// Returns the site of a span's 5xx. `log` is the log of that error, if any, and `body` is what the span
    /// returned.
    pub fn of_failure<'a>(
        exchange: &Exchange,
        path: &'a SpanPath<'a>,
        error_site: Option<&ErrorSite>,
        log: Option<&Log>,
        body: &[u8],
    ) -> Option<Self> {
        let text = log.map_or(body, |log| log.message.as_bytes());
        let stack = error_site.map_or("", |site| &site.stack);
        if let Some(site) = Self::of_exception(stack, path) {
            return Some(site.with_error_text(text));
        }
        let end = path.end();
        let calls = if is_exception(stack) { None } else { Calls::read(stack, path, Some(end)) };
        let (trail, is_from_stack) = match calls {
            Some(Calls { chain, outer }) => {
                let mut trail = Trail::new(path, chain);
                trail.add_returned_callees();
                let is_late = trail.add_earlier_code(|entry| outer.contains(&entry));
                (trail, !is_late)
            }
            None => {
                let mut trail = Trail::new(path, Vec::new());
                trail.add_exits(0..end);
                (trail, false)
            }
        };
        // A log of the code that failed is better evidence than the order of edges.
        if !is_from_stack
            && let Some(log) = log
            && let Some(site) = Self::of_logged_error(exchange, log, path, true)
        {
            return Some(site);
        }
        Some(Self::of_trail(exchange, trail)?.with_error_text(text))
    }

    /// Returns the site of a log, or `None` if the agent did not say where it was written.
    pub fn of_log<'a>(exchange: &Exchange, log: &Log, path: &'a SpanPath<'a>) -> Option<Self> {
        if log.file.is_empty() {
            return None;
        }
        Self::of_logged_error(exchange, log, path, false).or_else(|| {
            // Only its words tell the errors that go through a shared logger apart.
            let mut site = Self::of_statement(log).with_error_text(log.message.as_bytes());
            site.detail = wording::first_words(log.message.as_bytes(), &exchange.step.request).join(" ");
            if let Some(at) = path.before(&log.file, log.line) {
                let statement = Self::at(&path.key(at).file, log.line);
                site.place = statement.place;
                site.location = statement.location;
                site.anchor = Some(path.anchor(at, log.line));
            }
            site.anchor = site.anchor.map(|anchor| anchor.with_detail(&site.detail));
            site.family = Some(format!("{} {}", site.place, exchange.step.operation));
            Some(site.into_guess())
        })
    }

    /// Returns `None` if the log does not show which code failed. `ends_request` says whether a 5xx followed it.
    fn of_logged_error<'a>(
        exchange: &Exchange,
        log: &Log,
        path: &'a SpanPath<'a>,
        ends_request: bool,
    ) -> Option<Self> {
        let text = log.message.as_bytes();
        if let Some(site) = Self::of_exception(&log.stack, path) {
            return Some(site.with_error_text(text));
        }
        let calls = if is_exception(&log.stack) { None } else { Calls::read(&log.stack, path, None) };
        let trail = match calls {
            Some(Calls { chain, outer }) => {
                let mut trail = Trail::new(path, chain);
                if ends_request {
                    trail.add_earlier_code(|entry| outer.contains(&entry));
                }
                trail
            }
            None => Trail::new(path, callers_without_stack(log, path, ends_request)?),
        };
        Some(Self::of_trail(exchange, trail)?.with_error_text(text))
    }

    fn of_trail(exchange: &Exchange, trail: Trail) -> Option<Self> {
        let operation = &exchange.step.operation;
        let (is_cut_off, family) = (trail.is_cut_off, trail.family());
        let mut site = trail.into_site()?;
        site.family = family.map(|family| format!("{family} {operation}"));
        if is_cut_off {
            site.place += &format!(" {operation}");
            site.anchor = site.anchor.map(|anchor| anchor.with_detail(operation));
        }
        Some(site)
    }
}

/// Reads the callers of a log statement from the order of edges. A function that does no work of its own, and that a
/// branch led into, may be logging for the function of that branch. Returns `None` if the statement logs whatever it
/// is given, and no branch shows for whom.
fn callers_without_stack<'a>(
    log: &Log,
    path: &'a SpanPath<'a>,
    ends_request: bool,
) -> Option<Vec<Caller<'a>>> {
    let hits = path.hits();
    let entry = hits[path.before(&log.file, log.line)?].entry;
    let mut callers = vec![Caller::new(path, entry, log.line, reach(path, entry, log.line))];
    while callers.len() <= MAX_LOGGER_LAYERS {
        let last = &callers[callers.len() - 1];
        if hits[last.entry()].repeated || (last.is_guarded() && last.has_worked()) {
            break;
        }
        // Functions without a branch lie between, such as a logger's wrappers and the methods that format an error.
        // A task that runs beside the handler follows the handler's edges by chance, so its own branch counts first.
        let may_skip_any = ends_request || !last.is_guarded();
        let is_between = |at: usize| {
            hits[at].entry == at && (may_skip_any || hits[at].key.file == hits[last.entry()].key.file)
        };
        match (0..last.entry()).rfind(|&at| !is_between(at)) {
            Some(branch) if hits[branch].taken => callers.push(Caller::at_branch(path, branch)),
            _ => break,
        }
    }
    let statement = &callers[0];
    let is_own = statement.is_guarded() && !hits[entry].repeated || statement.has_worked();
    (callers.len() > 1 || is_own).then_some(callers)
}
