//! Infers path templates, by deciding which segments are fixed and which are variables.

use std::collections::{HashMap, HashSet};

use spanfuzz_api::request;
use spanfuzz_api::shape::looks_variable;
use spanfuzz_ir::{Mark, Operation, Part, Sequence, Step, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::exchange::Exchange;
use crate::link::VARIABLE_SEGMENT;

/// A segment after a plural, as in `/users/ada`, is a variable once this many different values have been seen.
const MANY_AFTER_PLURAL: usize = 20;
/// The same threshold for other segments, set above the number of routes that a prefix is likely to have. It does not
/// apply to the first segment.
const MANY: usize = 100;
const MAX_PREFIXES: usize = 20_000;

const VARIABLE: &str = "{id}";

/// Maps each path prefix to the segments seen after it. Both are stored as hashes.
#[derive(Default)]
pub struct Routes(HashMap<u64, HashSet<u64>>);

impl Routes {
    pub fn learn(&mut self, exchange: &Exchange) {
        // Scanners request many paths that do not exist, and a gRPC path has no variables.
        if exchange.response.status == 404 || exchange.grpc.is_some() {
            return;
        }
        let mut cursor = Cursor::default();
        for segment in segments(exchange.request.path()) {
            let prefix = cursor.prefix;
            if !cursor.enter(self, segment) && self.0.len() < MAX_PREFIXES {
                self.0.entry(prefix).or_default().insert(cursor.prefix);
            }
        }
    }

    /// Returns a hash of the path's template, based on the paths seen so far.
    pub fn template(&self, path: &[u8]) -> u64 {
        let mut cursor = Cursor::default();
        for segment in segments(path) {
            cursor.enter(self, segment);
        }
        cursor.prefix
    }

    /// Sets the operation of each step that has none, and marks the fixed segments of its path as rarely mutated.
    pub fn name_operations(&self, sequences: &mut [Sequence]) {
        let mut names: HashSet<Operation> = HashSet::new();
        let steps = sequences.iter_mut().flat_map(|sequence| &mut sequence.steps);
        for step in steps.filter(|step| step.operation.is_empty()) {
            // Steps with the same operation share one allocation.
            let name = self.operation(step);
            names.insert(name.clone());
            step.operation = names.get(&name).map_or(name, Operation::clone);
        }
    }

    fn operation(&self, step: &mut Step) -> Operation {
        let method = Part::Method.of(&step.request).map(Value::to_text).unwrap_or_default();
        let path = Part::Path.of(&step.request).map(Value::to_text).unwrap_or_default();
        let mut name = String::new();
        let mut cursor = Cursor::default();
        for (index, segment) in segments(&path).enumerate() {
            let Some(way) = request::tree_path_of_segment(&step.request, index) else { break };
            let node = step.request.at(&way).cloned().unwrap_or_default();
            let is_marked = request::find_node(&node, |node| matches!(node, Value::Marked(_))).is_some();
            name.push('/');
            if cursor.enter(self, segment) || is_marked {
                name += VARIABLE;
            } else {
                name += &String::from_utf8_lossy(segment);
                step.request.mark(&way, Mark::Rare);
            }
            if node.has_mark(&VARIABLE_SEGMENT)
                && let Some(own) = step.request.edit(&way)
            {
                *own = node.bare().clone();
            }
        }
        Operation::new(&method.to_string(), &name)
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').skip(1)
}

/// The state of a walk along a path's segments.
#[derive(Default)]
struct Cursor {
    prefix: u64,
    after_plural: bool,
}

impl Cursor {
    /// Advances past a segment, and returns whether it is a variable.
    fn enter(&mut self, routes: &Routes, segment: &[u8]) -> bool {
        let many = if self.after_plural { MANY_AFTER_PLURAL } else { MANY };
        let crowded = self.prefix != 0 && routes.0.get(&self.prefix).is_some_and(|words| words.len() >= many);
        let variable = looks_variable(segment) || (crowded && !segment.is_empty());
        self.prefix = xxh3_64_with_seed(if variable { VARIABLE.as_bytes() } else { segment }, self.prefix);
        self.after_plural = !variable && segment.ends_with(b"s");
        variable
    }
}
