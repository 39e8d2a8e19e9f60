//! Path templates: which segments name a route, and which name an object.

use std::collections::{HashMap, HashSet};

use spanfuzz_api::request;
use spanfuzz_api::shape::looks_variable;
use spanfuzz_ir::{Descend, Mark, Operation, Sequence, Step, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::exchange::Exchange;
use crate::link::VARIABLE_SEGMENT;

/// Words that follow a plural, as in `/users/ada`, are names once there are this many of them.
const MANY_AFTER_PLURAL: usize = 20;
/// Anywhere else but at the root, it takes more than a service has routes.
const MANY: usize = 100;
const MAX_PREFIXES: usize = 20_000;

const VARIABLE: &[u8] = b"{id}";

/// The words that were seen after each prefix, both as hashes.
#[derive(Default)]
pub struct Routes(HashMap<u64, HashSet<u64>>);

impl Routes {
    pub fn learn(&mut self, exchange: &Exchange) {
        // Scanners ask for every path that they can think of, and a method's path has no variable part.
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

    /// A hash of the path's template, by what is known so far.
    pub fn template(&self, path: &[u8]) -> u64 {
        let mut cursor = Cursor::default();
        segments(path).for_each(|segment| _ = cursor.enter(self, segment));
        cursor.prefix
    }

    /// Names the operation of each step that has none, and marks the fixed parts of its route as rarely worth a mutation.
    pub fn name_operations(&self, sequences: &mut [Sequence]) {
        let mut names: HashSet<Operation> = HashSet::new();
        let steps = sequences.iter_mut().flat_map(|sequence| &mut sequence.steps);
        for step in steps.filter(|step| step.operation.is_empty()) {
            let name: Operation = self.name(step).into();
            names.insert(Operation::clone(&name));
            step.operation = names.get(&name).map_or(name, Operation::clone);
        }
    }

    fn name(&self, step: &mut Step) -> String {
        let path = step.request.field("path").map(Value::to_text).unwrap_or_default();
        let mut name = step.request.field("method").map(Value::to_text).unwrap_or_default().to_string() + " ";
        let mut cursor = Cursor::default();
        for (index, segment) in segments(&path).enumerate() {
            let Some(way) = request::way_to_segment(&step.request, index) else { break };
            let node = step.request.at(&way).cloned().unwrap_or_default();
            name.push('/');
            if cursor.enter(self, segment) || holds_mark(&node) {
                name += &String::from_utf8_lossy(VARIABLE);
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
        name
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').skip(1)
}

fn holds_mark(segment: &Value) -> bool {
    let mut found = false;
    segment.walk(|node, _| {
        found |= matches!(node, Value::Marked(_));
        Descend::Yes
    });
    found
}

/// A walk along a path.
#[derive(Default)]
struct Cursor {
    prefix: u64,
    after_plural: bool,
}

impl Cursor {
    /// Moves past a segment, and says whether it is variable.
    fn enter(&mut self, routes: &Routes, segment: &[u8]) -> bool {
        let many = if self.after_plural { MANY_AFTER_PLURAL } else { MANY };
        let crowded = self.prefix != 0 && routes.0.get(&self.prefix).is_some_and(|words| words.len() >= many);
        let variable = looks_variable(segment) || (crowded && !segment.is_empty());
        self.prefix = xxh3_64_with_seed(if variable { VARIABLE } else { segment }, self.prefix);
        self.after_plural = !variable && segment.ends_with(b"s");
        variable
    }
}
