//! Identifies a 5xx or an error log by the trail that led to it.
//!
//! One run cannot show which function of a stack is the handler and which are its helpers. It need not: the helpers
//! are the same whenever the fault occurs, so the identity is the whole chain of calls. The chain starts where a
//! library called into the service, which leaves out the middleware around it. If the code that made the error has
//! already returned, its [`Exits`] are part of the identity too.

use std::ops::Range;

use spanfuzz_observation::Location;

use super::caller::Caller;
use super::exits::{Exits, can_decide};
use super::suspect::{Role, Suspect};
use super::{Anchor, Site, SpanPath};

pub(super) struct Trail<'a> {
    path: &'a SpanPath<'a>,
    /// The innermost comes first.
    callers: Vec<Caller<'a>>,
    /// The last edges of the code that has returned, the latest first.
    exits: Vec<usize>,
    /// The last edge of each callee that counts only by its name.
    callees: Vec<usize>,
    /// Whether the trail may end before the handler, so that it is not enough to merge two operations.
    pub is_cut_off: bool,
}

impl<'a> Trail<'a> {
    /// `callers` are a chain of calls, innermost first.
    pub fn new(path: &'a SpanPath<'a>, mut callers: Vec<Caller<'a>>) -> Self {
        let decider = callers.iter().rposition(Caller::is_guarded);
        let outer = &callers[decider.map_or(callers.len(), |at| at + 1)..];
        let is_called_by_wrapper = outer.iter().any(Caller::may_hold_a_handler);
        // Handlers that only call a function which fails by itself are routes to one fault.
        if let Some(at) = decider
            && callers[at].has_received_the_error()
            && outer.iter().all(|caller| !path.has_taken_branch(caller.after_last_edge.clone()))
        {
            callers.truncate(at + 1);
        }

        let (mut exits, mut callees) = (Vec::new(), Vec::new());
        for (at, caller) in callers.iter().enumerate() {
            let mut calls = caller.sources();
            if !caller.after_last_edge.is_empty() {
                calls.insert(0, caller.after_last_edge.clone());
            }
            let is_router = Some(at) == decider && (is_called_by_wrapper || caller.has_chosen_its_callee());
            if is_router || caller.may_hold_a_handler() {
                // This may be the one place that reports the errors of all handlers.
                exits.extend(calls.into_iter().flat_map(|call| Exits::of_call(path, call)));
            } else if decider.is_none_or(|decider| at >= decider) {
                // One line of a handler is one fault, however its callee failed.
                if let Some(call) = calls.pop().filter(|call| path.has_branch(call.clone())) {
                    callees.extend(path.own_edges(path.hits()[call.start].entry, call).pop());
                }
            }
        }
        Self { path, callers, exits, callees, is_cut_off: false }
    }

    /// Adds the exits of the code that ran in a range.
    pub fn add_exits(&mut self, range: Range<usize>) {
        let exits = Exits::of(self.path, range);
        self.exits.extend(exits.edges);
        self.is_cut_off |= exits.is_cut_off;
    }

    /// Adds what a library called, and returned from, while the innermost caller was waiting for it.
    pub fn add_returned_callees(&mut self) {
        if let Some(innermost) = self.callers.first()
            && !innermost.may_hold_a_handler()
            && !innermost.after_last_edge.is_empty()
        {
            self.exits.extend(Exits::of_call(self.path, innermost.after_last_edge.clone()));
        }
    }

    /// Adds the code that ran before the callers, if a library may have called them to report its error.
    /// `is_running` says whether the function with this entry is further out on the stack. Returns whether it added
    /// any.
    pub fn add_earlier_code(&mut self, is_running: impl Fn(usize) -> bool) -> bool {
        let hits = self.path.hits();
        let Some(start) = self.callers.last().map(Caller::entry) else { return false };
        let decider = self.callers.iter().rfind(|caller| caller.is_guarded());
        if decider.is_some_and(|decider| decider.sources().into_iter().any(|it| self.path.has_branch(it))) {
            return false;
        }
        let (before, decider_is_unknown) = (self.exits.len(), decider.is_none());
        let outer_edge = (0..start).rfind(|&at| is_running(hits[at].entry));
        let returned = outer_edge.map_or(0, |at| at + 1)..start;
        if decider_is_unknown || self.path.has_taken_branch(returned.clone()) {
            self.add_exits(returned);
        }
        if let Some(at) = outer_edge {
            let outer = Caller::at_branch(self.path, at);
            // A handler may have passed its error to a library, which called the service back to write it.
            if decider_is_unknown || (hits[at].taken && !outer.may_hold_a_handler()) {
                self.exits.push(at);
            }
            // Middleware may have done the same with the error of its handler.
            if hits[at].taken {
                self.exits
                    .extend(outer.sources().into_iter().flat_map(|call| Exits::of_call(self.path, call)));
            }
        }
        self.exits.len() > before
    }

    fn caller_places(&self) -> Vec<String> {
        let place = |caller: &Caller| format!("{}:{}", self.path.key(caller.entry()).file, caller.line());
        self.callers.iter().map(place).collect()
    }

    /// Returns the part of the identity that is certain, if there is another. Exits may vary for a single fault.
    pub fn family(&self) -> Option<String> {
        (!self.exits.is_empty()).then(|| self.caller_places().join(" "))
    }

    /// Returns `None` if the trail has no branch and no caller.
    pub fn into_site(self) -> Option<Site> {
        let path = self.path;
        let (mut places, mut names, mut anchors) = (self.caller_places(), Vec::new(), Vec::new());
        for caller in &self.callers {
            anchors.push(path.anchor(caller.entry(), caller.line()));
        }
        for &at in &self.exits {
            if can_decide(path, at) {
                places.push(path.key(at).to_string());
                anchors.push(path.anchor(at, path.key(at).line));
            } else {
                names.push(at);
            }
        }
        // The fingerprint needs the same names, or it would not tell two handlers without a branch apart.
        for at in names.into_iter().chain(self.callees.iter().copied()) {
            let key = path.key(at);
            places.push(format!("{} {}", key.file, key.function));
            anchors.push(Anchor::new(&key.file, &key.function, 0));
        }
        let anchor = anchors.into_iter().reduce(Anchor::join)?;
        let suspects = self.suspects();
        let location = super::suspect::first_guess(&suspects);
        Some(Site { anchor: Some(anchor), location, suspects, ..Site::named(places.join(" ")) })
    }

    /// Returns the places that may be to blame: the callers, outermost first, and then the exits.
    fn suspects(&self) -> Vec<Suspect> {
        let hits = self.path.hits();
        let suspect = |at: usize, line, role| Suspect {
            location: Location { file: hits[at].key.file.clone(), line, is_guess: true },
            edge: hits[at].edge,
            function: hits[hits[at].entry].edge,
            role,
        };
        let mut suspects = Vec::new();
        for caller in self.callers.iter().rev() {
            let role = if caller.is_guarded() { Role::GuardedCaller } else { Role::Caller };
            suspects.push(suspect(caller.last_edge(), caller.line(), role));
        }
        let mut exits = [&self.exits[..], &self.callees].concat();
        // A caller comes before its callees, and a handler before the code that cleans up after it.
        exits.sort_by_key(|&at| (!can_decide(self.path, at), hits[at].entry));
        exits.dedup();
        for at in exits {
            let role = if can_decide(self.path, at) { Role::Branch } else { Role::Function };
            suspects.push(suspect(at, hits[at].key.line, role));
        }
        suspects
    }
}
