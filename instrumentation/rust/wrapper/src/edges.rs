//! Picks the guards that stand for edges of the user's code, and gives each its key.
//!
//! An edge is a function's entry, or one way out of a branch. Critical edges are already split, so
//! each way out leads to a block of its own. Branches that depend on load and not on input are left out.

use std::collections::HashMap;

use crate::ir::{Block, Function, Module, Node, Position};
use crate::sources::{Source, Sources};

/// Macros whose own branches depend on what is ready first, or on whether they have run before.
const UNSTABLE_MACROS: &[&str] = &[
    "select",
    "select_biased",
    "join",
    "try_join",
    "stream",
    "try_stream",
    "instrument",
    "event",
    "span",
    "trace",
    "debug",
    "info",
    "warn",
    "error",
    "trace_span",
    "debug_span",
    "info_span",
    "warn_span",
    "error_span",
];

pub struct Edge {
    /// The guard's index among the guards of its function.
    pub slot: u32,
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub ordinal: u32,
    /// Whether the edge leads to no code of its own, like a missing `else`.
    pub implicit: bool,
}

pub struct Picker<'a> {
    module: &'a Module<'a>,
    sources: &'a mut Sources,
    files: HashMap<Node, Option<Source>>,
}

impl<'a> Picker<'a> {
    pub fn new(module: &'a Module<'a>, sources: &'a mut Sources) -> Self {
        Self { module, sources, files: HashMap::new() }
    }

    /// Returns the edges of a function. A function from a library has none.
    pub fn edges(&mut self, function: &Function) -> Vec<Edge> {
        let file = function.subprogram.and_then(|scope| self.module.file_of(scope));
        if file.and_then(|file| self.source(file)).is_none() {
            return Vec::new();
        }
        let mut ordinals = HashMap::new();
        let mut edges = Vec::new();
        for (block, branch) in self.ways_in(function) {
            let start = block.positions.iter().find_map(|node| self.own_position(*node));
            let (Some(slot), Some(Position { file, line, column })) = (block.slot, start.or(branch)) else {
                continue;
            };
            let Some(source) = self.source(file) else { continue };
            let next = ordinals.entry((source.name.clone(), line, column)).or_insert(0);
            let implicit = branch.is_some() && !block.has_work && !edges.is_empty();
            edges.push(Edge { slot, file: source.name.clone(), line, column, ordinal: *next, implicit });
            *next += 1;
        }
        edges
    }

    /// Returns each block that a stable edge leads to, with the position of the branch, if there is one.
    fn ways_in<'f>(&mut self, function: &'f Function) -> Vec<(&'f Block<'f>, Option<Position>)> {
        let mut branches = function.blocks.iter().filter(|block| !block.targets.is_empty());
        let mut causes = HashMap::new();
        let Some(first) = function.blocks.first() else { return Vec::new() };
        if let Some(start) = first.target_for_zero()
            && self.module.is_async(function)
        {
            // Every poll enters the function and branches on its state. Only state 0, the start, is
            // taken once whatever the load.
            branches.next();
            causes.insert(start, first.branch_position.and_then(|node| self.own_position(node)));
        } else if !self.is_made_by_unstable_macro(function) {
            causes.insert(first.label, None);
        }
        for block in branches {
            // Passing an overflow or bounds check is not interesting coverage.
            let is_check = block.targets.iter().any(|label| label.starts_with("panic"));
            let position = block.branch_position.and_then(|node| self.own_position(node));
            let Some(position) = position.filter(|position| !self.is_unstable(*position)) else { continue };
            let targets = block.targets.iter().filter(|label| !is_check || label.starts_with("panic"));
            causes.extend(targets.map(|label| (*label, Some(position))));
        }
        function.blocks.iter().filter_map(|block| Some((block, *causes.get(block.label)?))).collect()
    }

    /// This looks at the function's end, because a user's function may well start with such a macro.
    fn is_made_by_unstable_macro(&mut self, function: &Function) -> bool {
        function.end.and_then(|node| self.own_position(node)).is_some_and(|end| self.is_unstable(end))
    }

    fn is_unstable(&mut self, at: Position) -> bool {
        self.source(at.file).is_some_and(|source| starts_unstable(source.text_at(at.line, at.column)))
    }

    fn own_position(&mut self, location: Node) -> Option<Position> {
        self.module.position(location).filter(|position| self.source(position.file).is_some())
    }

    fn source(&mut self, file: Node) -> Option<&Source> {
        self.files.entry(file).or_insert_with(|| self.sources.open(&self.module.path(file)?)).as_ref()
    }
}

/// Returns whether `text` starts with `await`, or with a use of an unstable macro.
fn starts_unstable(text: &str) -> bool {
    let attribute = text.strip_prefix("#[");
    let text = attribute.unwrap_or(text);
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').unwrap_or(text.len());
    let (path, rest) = text.split_at(end);
    let is_macro = attribute.is_some() || rest.starts_with('!');
    path == "await" || is_macro && path.rsplit(':').next().is_some_and(|name| UNSTABLE_MACROS.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::starts_unstable;

    #[test]
    fn waiting_and_logging_are_unstable_but_names_like_them_are_not() {
        for text in ["await?;", "tokio::select! {", "error!(\"x\")", "#[tracing::instrument(skip(a))]"] {
            assert!(starts_unstable(text), "{text}");
        }
        for text in ["awaited > 1", "error != 0", "join(a)", "matches!(a, 1)", "#[derive(Debug)]", ""] {
            assert!(!starts_unstable(text), "{text}");
        }
    }
}
