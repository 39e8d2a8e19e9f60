//! Chooses a fault's location among the places on its trail, by comparing them with other runs.
//!
//! This never changes a fault's ID, so it may use whatever the campaign has seen so far.

use spanfuzz_ir::Operation;
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::{EdgeId, Location, Observation};
use xxhash_rust::xxh3::xxh3_64;

/// A place that may be to blame for a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspect {
    pub(super) location: Location,
    /// The last edge of its function.
    pub(super) edge: EdgeId,
    /// The entry of its function.
    pub(super) function: EdgeId,
    pub(super) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A function on the stack that took a branch shortly before its call.
    GuardedCaller,
    Caller,
    /// The branch by which a function returned.
    Branch,
    /// A function that returned without taking a branch.
    Function,
}

impl Suspect {
    fn is_caller(&self) -> bool {
        matches!(self.role, Role::GuardedCaller | Role::Caller)
    }

    fn location(&self, is_guess: bool) -> Location {
        Location { is_guess, ..self.location.clone() }
    }
}

/// Returns the location when there are no other runs to compare with.
pub(super) fn first_guess(suspects: &[Suspect]) -> Option<Location> {
    if let [only] = suspects {
        return Some(only.location(!only.is_caller()));
    }
    let roles = [Role::GuardedCaller, Role::Branch, Role::Caller];
    let first = roles.iter().find_map(|&role| suspects.iter().find(|suspect| suspect.role == role));
    first.or(suspects.last()).map(|suspect| suspect.location(true))
}

/// What the runs so far show about each edge.
#[derive(Default)]
pub struct EdgeHistory {
    edges: Vec<Uses>,
}

#[derive(Clone, Copy, Default)]
struct Uses {
    /// A span that succeeded without an error has hit it.
    has_passed: bool,
    /// More than one operation has hit it.
    is_shared: bool,
    /// The hash of the first operation that hit it, or 0.
    operation: u32,
}

impl EdgeHistory {
    /// Returns whether the run showed anything that may move a location.
    pub fn record(&mut self, run: &Observation) -> bool {
        let mut has_changed = false;
        for exchange in &run.exchanges {
            let operation = hash(&exchange.step.operation);
            for span in &exchange.trace.spans {
                let is_clean = span.logs.is_empty() && span.panics.is_empty() && span.handled.is_empty();
                let has_passed = is_clean && succeeded(span.status);
                for &(EdgeId(edge), _) in &span.edges {
                    if self.edges.len() <= edge as usize {
                        self.edges.resize(edge as usize + 1, Uses::default());
                    }
                    let uses = &mut self.edges[edge as usize];
                    let before = (uses.has_passed, uses.is_shared);
                    uses.has_passed |= has_passed;
                    // A mutated path may reach another operation's handler, but it seldom succeeds there.
                    if has_passed || span.error_site.is_some() || !is_clean {
                        uses.is_shared |= uses.operation != 0 && uses.operation != operation;
                        uses.operation = operation;
                    }
                    has_changed |= before != (uses.has_passed, uses.is_shared);
                }
            }
        }
        has_changed
    }

    fn uses(&self, edge: EdgeId) -> Uses {
        self.edges.get(edge.0 as usize).copied().unwrap_or_default()
    }

    /// Returns the outermost place that separates the failing runs from the passing ones, or `None` if the runs show
    /// no such place.
    pub(crate) fn locate(&self, suspects: &[Suspect]) -> Option<Location> {
        let only_fails = |suspect: &&Suspect| !self.uses(suspect.edge).has_passed;
        let separates = |suspect: &Suspect| only_fails(&suspect) && self.uses(suspect.function).has_passed;
        let is_shared = |suspect: &Suspect| self.uses(suspect.function).is_shared;

        let mut failing = suspects.iter().filter(only_fails);
        let chosen = failing
            .clone()
            .find(|it| matches!(it.role, Role::GuardedCaller | Role::Branch) || separates(it))
            .or_else(|| failing.next())?;
        // A place that many operations share, or that runs only for errors, passes the error on if it came from code
        // of this operation alone. A middleware that fails by itself has no such code behind it.
        let is_own_branch = |it: &&Suspect| it.role == Role::Branch && only_fails(it) && !is_shared(it);
        if (is_shared(chosen) || !separates(chosen))
            && let Some(origin) = suspects.iter().filter(is_own_branch).find(|it| separates(it))
        {
            return Some(origin.location(false));
        }
        // The handler may never have succeeded. It is the first of the functions that have returned.
        if is_shared(chosen)
            && let Some(origin) = suspects.iter().find(|it| !it.is_caller()).filter(is_own_branch)
        {
            return Some(origin.location(true));
        }
        let is_only_one = suspects.len() == 1 && chosen.is_caller();
        let is_certain = separates(chosen) && (chosen.is_caller() || !is_shared(chosen));
        Some(chosen.location(!is_certain && !is_only_one))
    }
}

fn hash(operation: &Operation) -> u32 {
    xxh3_64(operation.as_bytes()) as u32 | 1
}
