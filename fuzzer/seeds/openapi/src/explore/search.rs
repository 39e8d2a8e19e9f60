//! Searches for a request that one operation accepts.
//!
//! A rejection that differs from all earlier ones suggests progress. The plan that caused it becomes a branch of the
//! search, and the branches take turns to try their changes.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, Hash, RandomState};

use spanfuzz_api::Status;
use spanfuzz_ir::StatusClass;

use super::build::Draft;
use super::graph::EndpointId;
use super::plan::Plan;
use super::rejection::Rejection;
use super::sources::Sources;
use super::{Attempt, Explorer, Outcome, RunOptions, Service, URGENT, changes, keys};
use crate::sample::{Field, Fill};

/// An operation gets this many tries before the others have their turn.
const TRIES_IN_A_TURN: usize = 4;
/// After this many tries, the best attempt is given to the mutators while the search continues.
const TRIES_BEFORE_SEED: usize = 16;
const MAX_BRANCHES: usize = 12;
/// A request without a response delays others, so an operation is abandoned after this many.
const MAX_TIMEOUTS: usize = 4;
/// A branch looks for new sources after this many tries.
const TRIES_BEFORE_REFRESH: usize = 12;

#[derive(Default)]
pub struct Search {
    /// The number of tries so far. A turn that finds nothing to try also counts.
    pub tries: usize,
    /// The additional cost of its slow tries.
    pub extra_cost: usize,
    pub is_busy: bool,
    pub was_sent: bool,
    /// The plan that succeeded first, with its draft.
    pub success: Option<(Plan, Draft)>,
    pub has_tried_variations: bool,
    /// For a list that was empty, these are the number of known creates when it was last read, and the number of
    /// rereads.
    pub listed_at: usize,
    pub relistings: usize,
    /// The plan with all accepted optional fields, once the search for them has started.
    pub enriched: Option<Plan>,
    branches: Vec<Branch>,
    /// The hashes of the plans and of the sequences that have been tried.
    tried: HashSet<u64>,
    hasher: RandomState,
    /// The sum of its resources' epochs when the branches were created.
    epoch: u32,
    /// The version of the supply for which nothing was left to try.
    exhausted_at: Option<u64>,
    /// The signature of the branch that the last plan came from.
    current: Option<u64>,
    timeouts: usize,
    has_seed: bool,
    has_failing_seed: bool,
}

struct Branch {
    plan: Plan,
    draft: Draft,
    outcome: Outcome,
    rejection: Option<Rejection>,
    signature: u64,
    tries: usize,
    /// Whether a change has fixed the problem that its rejection reported.
    is_resolved: bool,
    pending: VecDeque<Plan>,
    /// The version of the supply when `pending` was generated.
    pending_version: Option<u64>,
    /// The value of `tries` at that time.
    pending_since: usize,
}

impl Branch {
    /// Returns the cost of a try. A request that got past "not found" is closer to success, so it is tried more
    /// often.
    fn weight(&self) -> usize {
        match self.rejection.as_ref().map(|it| it.status) {
            _ if self.is_resolved => 16,
            Some(400 | 409 | 422) => 2,
            Some(_) => 3,
            None => 4,
        }
    }

    /// Returns whether the plan only adds a field that this branch's rejection asked for.
    fn is_resolved_by(&self, plan: &Plan) -> bool {
        let named = self.rejection.as_ref().map(|it| it.named(&self.draft.fields)).unwrap_or_default();
        let is_added =
            |field: &&Field| field.value.is_none() && plan.recipe.overrides.contains_key(&field.slot);
        let adds = named.iter().any(is_added) || plan.recipe.extras.len() > self.plan.recipe.extras.len();
        adds && plan.bindings == self.plan.bindings && plan.keys == self.plan.keys
    }
}

impl Search {
    /// Returns whether every change has been tried for this version of the supply.
    pub fn is_exhausted(&self, version: u64) -> bool {
        self.exhausted_at == Some(version) || self.timeouts >= MAX_TIMEOUTS
    }

    /// Returns whether it has ever run out of changes.
    pub fn has_run_out(&self) -> bool {
        self.exhausted_at.is_some() || self.timeouts >= MAX_TIMEOUTS
    }

    /// Returns whether a rejection might go away with time or in another state of the service.
    pub fn is_worth_retrying(&self) -> bool {
        let is_open = |branch: &Branch| branch.rejection.as_ref().is_some_and(|it| !it.is_final());
        self.success.is_none() && self.timeouts < MAX_TIMEOUTS && self.branches.iter().any(is_open)
    }

    fn is_new(&mut self, thing: impl Hash) -> bool {
        self.tried.insert(self.hasher.hash_one(thing))
    }

    fn best(&self) -> Option<&Branch> {
        self.branches.iter().rev().min_by_key(|branch| branch.weight())
    }

    /// Restarts the search if the default key of one of its resources has changed, since that changes the meaning of
    /// its plans. Returns whether it restarted.
    pub fn restart_at(&mut self, epoch: u32) -> bool {
        let restarts = std::mem::replace(&mut self.epoch, epoch) != epoch && self.success.is_none();
        if restarts {
            self.branches.clear();
            self.tried.clear();
            self.tries = 0;
            self.extra_cost = 0;
            self.exhausted_at = None;
        }
        restarts
    }

    fn next(&mut self, sources: &Sources) -> Option<Plan> {
        let version = sources.supply.version;
        loop {
            let has_work = |it: &&mut Branch| !it.pending.is_empty() || it.pending_version != Some(version);
            let branch =
                self.branches.iter_mut().rev().filter(has_work).min_by_key(|it| it.tries * it.weight())?;
            self.current = Some(branch.signature);
            let is_due =
                branch.pending.is_empty() || branch.tries >= branch.pending_since + TRIES_BEFORE_REFRESH;
            if branch.pending_version != Some(version) && is_due {
                branch.pending_version = Some(version);
                branch.pending_since = branch.tries;
                let rejection = branch.rejection.as_ref();
                if !rejection.is_some_and(Rejection::is_final) {
                    branch.pending = changes::after(sources, &branch.plan, &branch.draft, rejection).into();
                }
            }
            while let Some(plan) = branch.pending.pop_front() {
                if self.tried.insert(self.hasher.hash_one(&plan)) {
                    branch.tries += 1;
                    return Some(plan);
                }
            }
        }
    }

    /// Records a failed attempt. `is_guess` is set if the plan tries an unknown key for a resource that already has a
    /// default key.
    fn note_failure<R>(&mut self, plan: Plan, attempt: &Attempt<R>, is_guess: bool) {
        self.extra_cost += attempt.cost - 1;
        self.timeouts += usize::from(attempt.outcome == Outcome::NoResponse);
        let rejection = match attempt.outcome {
            Outcome::Accepted | Outcome::Rejected => Rejection::new(attempt),
            Outcome::NoResponse | Outcome::Withheld | Outcome::SetupFailed => None,
        };
        let mut signature = self.hasher.hash_one(rejection.as_ref().map(Rejection::signature));
        if let Some(parent) = self.branches.iter_mut().find(|branch| Some(branch.signature) == self.current) {
            let status = rejection.as_ref().map(|it| it.status);
            // A 404 for a guessed key is not progress, even if its wording is new.
            if status == Some(404) && plan.keys != parent.plan.keys && is_guess {
                return;
            }
            if parent.signature != signature && status.is_some() && parent.is_resolved_by(&plan) {
                parent.is_resolved = true;
                // A request with only the fields that the service asked for is a better starting point, even if its
                // rejection is already known.
                signature = self.hasher.hash_one((signature, plan.recipe.fill));
            }
        }
        let is_known = self.branches.iter().any(|branch| branch.signature == signature);
        if is_known || (attempt.outcome == Outcome::SetupFailed && !self.branches.is_empty()) {
            return;
        }
        if self.branches.len() >= MAX_BRANCHES {
            let Some(spent) = self.branches.iter().position(|branch| branch.tries > 0) else { return };
            self.branches.remove(spent);
        }
        self.branches.push(Branch {
            plan,
            draft: attempt.draft.clone(),
            outcome: attempt.outcome,
            rejection,
            signature,
            tries: 0,
            is_resolved: false,
            pending: VecDeque::new(),
            pending_version: None,
            pending_since: 0,
        });
    }
}

impl<S: Service> Explorer<'_, S> {
    pub(super) fn with_sources<T>(&self, endpoint: EndpointId, work: impl FnOnce(&Sources) -> T) -> T {
        let (supply, model) = (&self.supply.borrow(), &self.model.borrow());
        work(&Sources { graph: &self.graph, supply, model, endpoint })
    }

    /// Sends an operation once with made-up keys, before any of its objects are known.
    pub(super) async fn send_once(&self, endpoint: EndpointId) {
        self.searches[endpoint].borrow_mut().was_sent = true;
        let plan = Plan::default().with_fill(Fill::Minimal);
        self.attempt(endpoint, &plan, URGENT).await;
        self.record_status(endpoint);
    }

    /// Runs one turn of the search.
    pub(super) async fn search(&self, endpoint: EndpointId, options: RunOptions) {
        let search = &self.searches[endpoint];
        if search.borrow().tries == 0 && self.replay_traffic(endpoint, options).await {
            return;
        }
        if self.try_adopted(endpoint).await {
            return;
        }
        for _ in 0..TRIES_IN_A_TURN {
            search.borrow_mut().tries += 1;
            let Some((plan, draft)) = self.next_draft(endpoint) else {
                search.borrow_mut().exhausted_at = Some(self.supply.borrow().version);
                self.log_blocked(endpoint, "ran out of changes to try");
                break;
            };
            if self.try_draft(endpoint, plan, draft, options).await {
                break;
            }
            if search.borrow().timeouts >= MAX_TIMEOUTS {
                self.log_blocked(endpoint, "gave up after too many requests without a response");
                break;
            }
        }
        if search.borrow().tries >= TRIES_BEFORE_SEED || search.borrow().has_run_out() {
            self.keep_best_try(endpoint);
        }
        self.record_status(endpoint);
    }

    /// Retries a failing operation with two random changes. The state of the service may also have changed.
    pub(super) async fn retry(&self, endpoint: EndpointId) {
        if self.try_adopted(endpoint).await {
            return;
        }
        let random_change = |plan: &Plan, draft: &Draft, rejection: Option<&Rejection>| {
            let mut plans =
                self.with_sources(endpoint, |sources| changes::after(sources, plan, draft, rejection));
            plans.push(plan.clone());
            let plan = plans.swap_remove(self.rng.borrow_mut().usize(..plans.len()));
            Some((self.draft(endpoint, &plan)?, plan))
        };
        let chosen = {
            let search = self.searches[endpoint].borrow();
            let branch = self.rng.borrow_mut().choice(&search.branches);
            branch.and_then(|Branch { plan, draft, rejection, .. }| {
                let (draft, plan) = random_change(plan, draft, rejection.as_ref())?;
                random_change(&plan, &draft, rejection.as_ref())
            })
        };
        if let Some((draft, plan)) = chosen {
            self.try_draft(endpoint, plan, draft, RunOptions::default()).await;
            self.record_status(endpoint);
        }
    }

    /// Tries a mutator's accepted request once. Returns whether the operation has succeeded.
    async fn try_adopted(&self, endpoint: EndpointId) -> bool {
        let plan =
            self.adopted_plan(endpoint).filter(|plan| self.searches[endpoint].borrow_mut().is_new(plan));
        let Some((draft, plan)) = plan.and_then(|plan| Some((self.draft(endpoint, &plan)?, plan))) else {
            return false;
        };
        let has_succeeded = self.try_draft(endpoint, plan, draft, URGENT).await;
        self.record_status(endpoint);
        has_succeeded
    }

    /// Returns whether the operation has succeeded.
    async fn try_draft(&self, endpoint: EndpointId, plan: Plan, draft: Draft, options: RunOptions) -> bool {
        let search = &self.searches[endpoint];
        let Some(mut attempt) = self.send(endpoint, &plan, draft, options).await else { return false };
        search.borrow_mut().was_sent = true;
        if attempt.is_accepted() && self.confirm_key(endpoint, &plan, &attempt).await {
            self.follow_success(endpoint, &plan, attempt).await;
            return true;
        }
        // A request that makes the service fail is kept as a seed, even if another request succeeds later.
        let has_failed = attempt.outcome == Outcome::NoResponse
            || (attempt.outcome == Outcome::Rejected && StatusClass::ServerError.contains(attempt.status()));
        if has_failed && !std::mem::replace(&mut search.borrow_mut().has_failing_seed, true) {
            self.keep(&mut attempt);
        }
        let is_guess = self.graph.endpoints[endpoint].resource().is_some_and(|resource| {
            let supply = self.supply.borrow();
            supply.default_key(resource).is_some()
                && plan.keys.get(&resource).is_some_and(|key| supply.known_key(resource, key).is_none())
        });
        search.borrow_mut().note_failure(plan, &attempt, is_guess);
        false
    }

    fn next_draft(&self, endpoint: EndpointId) -> Option<(Plan, Draft)> {
        let search = &mut *self.searches[endpoint].borrow_mut();
        let mut first =
            if search.branches.is_empty() { self.first_plans(endpoint) } else { Vec::new() }.into_iter();
        loop {
            let plan =
                first.next().or_else(|| self.with_sources(endpoint, |sources| search.next(sources)))?;
            // Different plans can build the same sequence, if they differ only in slots that this operation lacks.
            if let Some(draft) = self.draft(endpoint, &plan).filter(|draft| search.is_new(&draft.sequence)) {
                return Some((plan, draft));
            }
        }
    }

    /// Returns the initial plans: one with the default key, or else one for each candidate key.
    fn first_plans(&self, endpoint: EndpointId) -> Vec<Plan> {
        let Some(all) = self.draft(endpoint, &Plan::default().with_fill(Fill::All)) else {
            return Vec::new();
        };
        self.with_sources(endpoint, |sources| {
            let own = &self.graph.endpoints[endpoint];
            // A guessed filter would make a list empty, and other operations may need its items.
            let start = Plan::default().with_fill(if own.is_read() { Fill::Minimal } else { Fill::Full });
            let mut plans = vec![start.clone()];
            if let Some(resource) = own.resource() {
                let creates_here = own.may_choose_key() && own.operation.method() == "POST";
                if creates_here || sources.supply.default_key(resource).is_none() {
                    let keys =
                        keys::candidates(sources, resource, &all.fields).into_iter().take(TRIES_IN_A_TURN);
                    plans = keys.map(|key| start.with_key(resource, key)).collect();
                }
            }
            plans.iter().map(|plan| sources.with_likely_bindings(plan, &all.fields)).collect()
        })
    }

    /// Keeps the best attempt of a failing operation as a seed, because mutation may make it succeed.
    pub(super) fn keep_best_try(&self, endpoint: EndpointId) {
        let search = &mut *self.searches[endpoint].borrow_mut();
        if search.success.is_some() || search.has_seed {
            return;
        }
        let untried = || self.draft(endpoint, &Plan::default()).map(|draft| draft.sequence);
        let best = search.best().map(|branch| branch.draft.sequence.clone()).or_else(untried);
        search.has_seed = true;
        let is_kept =
            search.has_failing_seed && search.best().is_some_and(|it| it.outcome == Outcome::NoResponse);
        if !is_kept && let Some(best) = best {
            self.service.keep(best, None);
        }
    }

    /// Records the operation's status in the model.
    pub(super) fn record_status(&self, endpoint: EndpointId) {
        if S::IS_LIVE {
            let (id, status) = (self.graph.endpoints[endpoint].id, self.status(endpoint));
            self.model.borrow_mut().update_facts(id, |facts| facts.status = status);
        }
    }

    /// Returns whether the operation has succeeded, or else what blocks it.
    pub(super) fn status(&self, endpoint: EndpointId) -> Status {
        let search = self.searches[endpoint].borrow();
        let supply = self.supply.borrow();
        let mut resources = self.graph.endpoints[endpoint].resources.iter();
        let unbound = resources.find(|resource| supply.default_key(**resource).is_none());
        let best = search.best();
        match (best.and_then(|branch| branch.rejection.as_ref()), unbound) {
            _ if search.success.is_some() => Status::Succeeded,
            (Some(rejection), _) if unbound.is_none() || rejection.status != 404 => {
                Status::Rejected { status: rejection.status, message: rejection.message() }
            }
            (_, Some(resource)) => {
                Status::NeedsKey(self.graph.resources[*resource].resource.template.clone())
            }
            (_, None) if best.is_some_and(|it| it.outcome == Outcome::NoResponse) => Status::NoResponse,
            (_, None) if best.is_some() => Status::Withheld,
            (_, None) => Status::NotSent,
        }
    }
}
