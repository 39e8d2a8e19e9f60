//! The site of a panic: the innermost frame of the service's own code.
//!
//! Its callers only tell the route by which the fault was reached, and library frames which bad value it was.
//! But where that frame is a helper that fails on behalf of its caller, the caller is part of the site.

use std::collections::BTreeSet;

use spanfuzz_observation::{Location, Panic};

use super::frame::{Frame, frames};
use super::names::is_helper;
use super::{Anchor, Site, SpanPath};

/// A function that fails within this many lines of its start does little but what its caller asked.
const THIN: u64 = 3;

/// How many helpers may stand on each other.
const MAX_HELPERS: usize = 3;

/// How the languages word the faults that no program raises on purpose, by what went wrong. Two of these on one
/// line are two faults, while one bad index is worded in many ways.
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
    let class =
        RUNTIME_ERRORS.iter().find(|(_, starts)| starts.iter().any(|start| message.starts_with(start)));
    class.map(|(class, _)| *class)
}

pub fn is_runtime_error(message: &str) -> bool {
    runtime_error(message).is_some()
}

/// A frame in instrumented code.
struct Own<'a> {
    /// As in edge keys.
    file: &'a str,
    /// 0 if the stack has no lines.
    line: u64,
    function: &'a str,
}

impl Own<'_> {
    fn name(&self) -> String {
        if self.line == 0 { self.function.into() } else { format!("{}:{}", self.file, self.line) }
    }

    fn anchor(&self, path: &SpanPath) -> Anchor {
        let offset = path.before(self.file, self.line).map_or(0, |at| path.anchor(at, self.line).offset);
        Anchor::new(self.file, self.function, offset)
    }

    fn is_thin(&self, path: &SpanPath) -> bool {
        path.before(self.file, self.line)
            .is_some_and(|at| self.line <= path.function_start(at).saturating_add(THIN))
    }
}

impl Site {
    pub fn of_panic(panic: &Panic, path: &SpanPath) -> Self {
        let frames = frames(&panic.stack);
        let files: BTreeSet<&str> = path.keys().map(|key| &*key.file).collect();
        let mut own =
            frames.iter().enumerate().filter_map(|(at, frame)| Some((at, own(frame, &files, path)?)));
        let class = runtime_error(&panic.message);
        // The words of a runtime error tell only of the value.
        let error_text = if class.is_some() { "" } else { &panic.message }.as_bytes();
        let Some((depth, mut frame)) = own.next() else {
            return Self::of_library(&frames, &panic.message).saying(error_text);
        };
        if class == Some("depth") {
            // Any frame of the recursion may be the one that does not fit.
            let callers: Vec<_> = own.take(32).map(|(_, frame)| (frame.name(), frame)).collect();
            let recurs = |name: &String| callers.iter().filter(|(other, _)| other == name).count() > 1;
            let first = callers.iter().filter(|(name, _)| recurs(name)).min_by_key(|(name, _)| name);
            let first = first.map_or(&frame, |(_, frame)| frame);
            return Self { place: first.name(), anchor: Some(first.anchor(path)), ..Self::of_frame(&frame) };
        }

        let mut site = Self { detail: class.unwrap_or_default().into(), ..Self::of_frame(&frame) };
        let mut anchor = frame.anchor(path).and(&site.detail);
        let mut in_library = frames[..depth].iter().any(|frame| !frame.standard);
        for _ in 0..MAX_HELPERS {
            let is_shared = is_helper(frame.function) && class.is_none();
            if !(is_shared || in_library && frame.is_thin(path)) {
                break;
            }
            // Rust names the innermost place twice.
            let Some((_, caller)) = own.find(|(_, next)| next.function != frame.function) else { break };
            let outer = Self::of_frame(&caller);
            site = Self {
                place: format!("{} {}", site.place, outer.place),
                location: outer.location.or(site.location),
                ..site
            };
            anchor = caller.anchor(path).and(&anchor.name);
            (frame, in_library) = (caller, false);
        }
        Self { anchor: Some(anchor), ..site }.saying(error_text)
    }

    fn of_frame(frame: &Own) -> Self {
        let location = (frame.line > 0).then(|| Location { file: frame.file.into(), line: frame.line });
        Self { location, ..Self::named(frame.name()) }
    }

    /// For a stack with none of the service's own code in it.
    fn of_library(frames: &[Frame], message: &str) -> Self {
        match frames.iter().find(|frame| !frame.standard).or(frames.first()) {
            Some(frame) if frame.line > 0 => Self::at(&frame.file, frame.line),
            Some(frame) => Self::named(frame.function.into()),
            // Only the type of an exception, or the first word of a message, is the same every time.
            None => Self::named(message.split([':', ' ']).next().unwrap_or_default().into()),
        }
    }
}

/// The span ran an edge in every function of its own that is on the stack, so its keys are enough to know them.
fn own<'a, 'p: 'a>(frame: &'a Frame, files: &BTreeSet<&'p str>, path: &SpanPath<'p>) -> Option<Own<'a>> {
    if frame.standard {
        return None;
    }
    if frame.line == 0 {
        let key = path.keys().find(|key| key.function == frame.function)?;
        return Some(Own { file: &key.file, line: 0, function: frame.function });
    }
    let ends = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
    // Every crate has a `src/lib.rs`.
    let is_dependency = frame.file.contains("/registry/src/") || frame.file.contains("/git/checkouts/");
    let is_same = |file: &&&str| {
        **file == frame.file || ends(file, &frame.file) || !is_dependency && ends(&frame.file, file)
    };
    let file = *files.iter().find(is_same)?;
    let function = match frame.function {
        "" => path.before(file, frame.line).map_or("", |at| &path.key(at).function),
        named => named,
    };
    Some(Own { file, line: frame.line, function })
}
