//! Finds the site of a panic: the innermost frame in the service's own code.
//!
//! Outer frames only show the route by which the fault was reached, and library frames only which bad value caused
//! it. But a function that fails in its first statement may fail on behalf of its caller, as an assertion does. The
//! caller is then part of the site.

use std::collections::BTreeSet;

use spanfuzz_observation::{Location, Panic};

use super::frame::{Frame, frames, is_exception, root_cause};
use super::trail::Trail;
use super::{Anchor, Site, SpanPath};

/// The most nested helpers that are skipped.
const MAX_HELPERS: usize = 3;

/// The messages of errors that no program raises on purpose, by class. Two classes on one line are two faults, while
/// one bad index can be worded in many ways. The class names are hashed into finding IDs.
const RUNTIME_ERRORS: [(&str, &[&str]); 5] = [
    (
        "nothing",
        &[
            "runtime error: invalid memory address",
            "assignment to entry in nil map",
            "java.lang.NullPointerException",
            "called `Option::unwrap()`",
        ],
    ),
    ("arithmetic", &["runtime error: integer", "java.lang.ArithmeticException", "attempt to "]),
    ("type", &["interface conversion:", "java.lang.ClassCastException"]),
    ("depth", &["java.lang.StackOverflowError"]),
    (
        "bounds",
        &[
            "runtime error:",
            "java.lang.ArrayIndexOutOfBoundsException",
            "java.lang.IndexOutOfBoundsException",
            "java.lang.NegativeArraySizeException",
            "java.lang.StringIndexOutOfBoundsException",
            "begin <= end",
            "byte index ",
            "end byte index ",
            "index out of bounds",
            "range end index ",
            "range start index ",
            "slice index ",
            "start byte index ",
        ],
    ),
];

fn runtime_error(message: &str) -> Option<&'static str> {
    let message = root_cause(message);
    let class =
        RUNTIME_ERRORS.iter().find(|(_, starts)| starts.iter().any(|start| message.starts_with(start)));
    class.map(|(class, _)| *class)
}

pub fn is_runtime_error(message: &str) -> bool {
    runtime_error(message).is_some()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RuntimeError {
    /// Its type, or the start of its message.
    pub name: String,
    /// The JVM stops filling in the stack of an error that one place has thrown very often.
    pub has_stack: bool,
}

/// A frame in instrumented code.
pub(super) struct ServiceFrame<'a> {
    /// The file, as edge keys name it.
    pub file: &'a str,
    /// This is 0 if the stack has no line numbers.
    pub line: u64,
    pub function: &'a str,
}

impl ServiceFrame<'_> {
    fn name(&self) -> String {
        if self.line == 0 { self.function.into() } else { format!("{}:{}", self.file, self.line) }
    }

    fn anchor(&self, path: &SpanPath) -> Anchor {
        let offset = path.before(self.file, self.line).map_or(0, |at| path.anchor(at, self.line).offset);
        Anchor::new(self.file, self.function, offset)
    }

    /// Returns whether it fails in its first statement, or in the block of an `if` that is its first statement.
    fn fails_at_once(&self, path: &SpanPath) -> bool {
        let Some(entry) = path.entry_of(self.file, self.function, self.line) else { return false };
        // A function starts at its signature, except in the JVM, which knows only the lines of statements.
        let lines = if self.file.ends_with(".go") || self.file.ends_with(".rs") { 2 } else { 1 };
        self.line.checked_sub(path.key(entry).line).is_some_and(|offset| offset <= lines)
    }

    /// Returns whether it ran no branch, so that it fails whenever it is called.
    fn has_no_branch(&self, path: &SpanPath) -> bool {
        let entry = path.entry_of(self.file, self.function, self.line);
        entry.is_some_and(|entry| path.own_edges(entry, entry..path.hits().len()).len() == 1)
    }
}

/// Returns the frames that are in instrumented code, each with its depth in the stack.
pub(super) fn own_frames<'a>(
    frames: &'a [Frame],
    path: &'a SpanPath,
) -> impl Iterator<Item = (usize, ServiceFrame<'a>)> {
    let files: BTreeSet<&str> = path.keys().map(|key| &*key.file).collect();
    frames.iter().enumerate().filter_map(move |(at, frame)| Some((at, service_frame(frame, &files, path)?)))
}

impl Site {
    /// Returns the site of an exception that the service caught, if its stack passes through the service's code.
    pub(super) fn of_exception<'a>(stack: &str, path: &'a SpanPath<'a>) -> Option<Self> {
        if !is_exception(stack) {
            return None;
        }
        own_frames(&frames(stack), path).next()?;
        let message = root_cause(stack).lines().next().unwrap_or_default().into();
        Some(Self::of_panic(&Panic { message, stack: stack.into() }, path))
    }

    pub fn of_panic<'a>(panic: &Panic, path: &'a SpanPath<'a>) -> Self {
        Self::of_stack(panic, runtime_error(&panic.message), path)
    }

    /// Returns the site of what the agent knows to be a runtime error.
    pub fn of_handled<'a>(error: &Panic, path: &'a SpanPath<'a>) -> Self {
        Self::of_stack(error, runtime_error(&error.message).or(Some("other")), path)
    }

    /// `class` is that of a runtime error.
    fn of_stack<'a>(panic: &Panic, class: Option<&str>, path: &'a SpanPath<'a>) -> Self {
        let Some(name) = root_cause(&panic.message).split(':').next().filter(|_| class.is_some()) else {
            return Self::of_frames(panic, class, path);
        };
        let root = panic.stack.rsplit("Caused by: ").next().unwrap_or_default();
        let has_stack = !name.starts_with("java.") || root.contains("\tat ");
        let mut site = None;
        if !has_stack {
            let mut trail = Trail::new(path, Vec::new());
            trail.add_exits(0..path.end());
            site = trail.into_site().map(|site| Self { detail: name.into(), ..site });
        }
        let site = site.unwrap_or_else(|| Self::of_frames(panic, class, path));
        Self { runtime_error: Some(RuntimeError { name: name.into(), has_stack }), ..site }
    }

    fn of_frames(panic: &Panic, class: Option<&str>, path: &SpanPath) -> Self {
        let frames = frames(&panic.stack);
        let mut own = own_frames(&frames, path);
        // The message of a runtime error describes only the bad value.
        let error_text = if class.is_some() { "" } else { &panic.message }.as_bytes();
        let Some((mut depth, mut frame)) = own.next() else {
            return Self::of_library(&frames, &panic.message).with_error_text(error_text);
        };
        if class == Some("depth") {
            // Any frame of the recursion may be the one that overflowed, so choose among them by name.
            let callers: Vec<_> = own.take(32).map(|(_, frame)| (frame.name(), frame)).collect();
            let recurs = |name: &String| callers.iter().filter(|(other, _)| other == name).count() > 1;
            let first = callers.iter().filter(|(name, _)| recurs(name)).min_by_key(|(name, _)| name);
            let first = first.map_or(&frame, |(_, frame)| frame);
            return Self { place: first.name(), anchor: Some(first.anchor(path)), ..Self::of_frame(&frame) };
        }

        let mut site = Self { detail: class.unwrap_or_default().into(), ..Self::of_frame(&frame) };
        site.cause = format!("{} {}", site.place, site.detail);
        let mut anchor = frame.anchor(path).with_detail(&site.detail);
        let mut in_library = frames[..depth].iter().any(|frame| !frame.standard);
        // Go and Rust panic through their standard libraries. In Java, a frame above means that the library threw.
        let is_thrown_here = if is_exception(&panic.stack) { depth == 0 } else { !in_library };
        let is_deliberate = class.is_none() && is_thrown_here;
        let mut is_innermost = true;
        for _ in 0..MAX_HELPERS {
            let always_throws = is_deliberate && is_innermost && frame.has_no_branch(path);
            if !(always_throws || (is_deliberate || in_library) && frame.fails_at_once(path)) {
                break;
            }
            // Rust prints the innermost location twice.
            let Some((at, caller)) = own.find(|(_, next)| next.function != frame.function) else { break };
            // What calls a handler through a library is middleware. The header of a Rust panic is not a frame.
            let is_header = frames[depth].function.is_empty();
            if !is_header && (at != depth + 1 || frames[at].follows_gap) {
                break;
            }
            let outer = Self::of_frame(&caller);
            site = Self {
                place: format!("{} {}", site.place, outer.place),
                location: outer.location.or(site.location),
                ..site
            };
            anchor = caller.anchor(path).with_detail(&anchor.name);
            (depth, frame) = (at, caller);
            (in_library, is_innermost) = (false, false);
        }
        Self { anchor: Some(anchor), ..site }.with_error_text(error_text)
    }

    fn of_frame(frame: &ServiceFrame) -> Self {
        let location =
            (frame.line > 0).then(|| Location { file: frame.file.into(), line: frame.line, is_guess: false });
        Self { location, ..Self::named(frame.name()) }
    }

    /// Returns the site for a stack that contains none of the service's own code.
    fn of_library(frames: &[Frame], message: &str) -> Self {
        match frames.iter().find(|frame| !frame.standard).or(frames.first()) {
            Some(frame) if frame.line > 0 => Self::at(&frame.file, frame.line).into_guess(),
            Some(frame) => Self::named(frame.function.into()),
            // Only the type of an exception, or the first word of a message, is the same every time.
            None => Self::named(message.split([':', ' ']).next().unwrap_or_default().into()),
        }
    }
}

/// Returns the frame if it is in instrumented code. The span ran an edge in each such function on the stack, so its
/// edge keys are enough to tell.
fn service_frame<'a, 'p: 'a>(
    frame: &'a Frame,
    files: &BTreeSet<&'p str>,
    path: &SpanPath<'p>,
) -> Option<ServiceFrame<'a>> {
    if frame.standard {
        return None;
    }
    if frame.line == 0 {
        let key = path.keys().find(|key| key.function == frame.function)?;
        return Some(ServiceFrame { file: &key.file, line: 0, function: frame.function });
    }
    let ends = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
    // Every crate has a `src/lib.rs`, so the file of a dependency must not match by its ending.
    let is_dependency = frame.file.contains("/registry/src/") || frame.file.contains("/git/checkouts/");
    let is_same = |file: &&&str| {
        **file == frame.file || ends(file, &frame.file) || !is_dependency && ends(&frame.file, file)
    };
    let file = *files.iter().find(is_same)?;
    let function = match frame.function {
        "" => path.before(file, frame.line).map_or("", |at| &path.key(at).function),
        named => named,
    };
    Some(ServiceFrame { file, line: frame.line, function })
}
