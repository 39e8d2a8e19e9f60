//! Decides what exploration does next. Creates go first, because other operations may need their objects.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use spanfuzz_api::ResourceId;

use super::graph::{EndpointId, Graph};
use super::{Explorer, RunOptions, Service};

/// The number of operations that are explored concurrently.
const CONCURRENCY: usize = 6;
/// The search for a resource's key waits until each create that may supply it has had this many tries.
const CREATE_TRIES: usize = 20;
/// The number of a resource's operations that probe for its key. The others wait until those have had `KEY_PROBE_TRIES`
/// tries.
const KEY_PROBES: usize = 2;
const KEY_PROBE_TRIES: usize = 16;

/// Jobs with a lower cost run first. The cost of a search rises with its number of tries.
const COST_OF_FIRST_SEND: usize = 1;
/// This is urgent because the objects of a create cannot be cleaned up until its key is bound.
const COST_OF_BINDING_CREATOR: usize = 0;
const COST_OF_RELISTING: usize = 10;
const COST_OF_VARIATIONS: usize = 26;
/// A job that costs more than this is unlikely to reveal anything, so it gets a lower priority than mutation.
const URGENT_COST: usize = 48;

/// The pause before the failing operations are tried again doubles between these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// Tracks how long runs take, so that slow operations get fewer tries.
#[derive(Default)]
pub struct Costs {
    /// A running mean of the logarithm of the duration in seconds.
    typical: f64,
    count: f64,
}

impl Costs {
    /// Records a run and returns its cost, which is 1 unless the run took several times as long as a typical one.
    pub fn relative(&mut self, took: Duration) -> usize {
        const MEMORY: f64 = 256.0;
        const TOLERATED: f64 = 3.0;
        const MAX_COST: usize = 8;
        let time = took.as_secs_f64().max(1e-3).ln();
        self.count = MEMORY.min(self.count + 1.0);
        self.typical += (time - self.typical) / self.count;
        (((time - self.typical).exp() / TOLERATED) as usize).clamp(1, MAX_COST)
    }
}

#[derive(Clone, Copy)]
enum Job {
    SendOnce(EndpointId),
    Search(EndpointId),
    TryVariations(EndpointId),
    Relist(EndpointId),
    BindCreator(ResourceId),
    Retry(EndpointId),
}

impl Job {
    /// Orders jobs of equal cost: the quick ones first, and outer resources before inner ones.
    fn rank(self, graph: &Graph) -> (bool, usize) {
        let depth = self.endpoint().map_or(0, |endpoint| graph.endpoints[endpoint].resources.len());
        let is_quick = matches!(self, Self::SendOnce(_) | Self::BindCreator(_))
            || self.endpoint().is_some_and(|it| graph.endpoints[it].is_read());
        (!is_quick, depth)
    }

    fn endpoint(self) -> Option<EndpointId> {
        match self {
            Self::SendOnce(endpoint)
            | Self::Search(endpoint)
            | Self::TryVariations(endpoint)
            | Self::Relist(endpoint)
            | Self::Retry(endpoint) => Some(endpoint),
            Self::BindCreator(_) => None,
        }
    }
}

impl<S: Service> Explorer<'_, S> {
    pub(super) async fn run_jobs(&self) {
        let mut running = FuturesUnordered::new();
        let mut queue: VecDeque<(usize, Job)> = VecDeque::new();
        let mut pause = SHORTEST_PAUSE;
        // Building the queue takes time proportional to the size of the API, so a large API rebuilds it less often.
        let (mut finished, renewal) = (0, 1 + self.graph.endpoints.len() / 64);
        while !self.has_ended.get() {
            let is_retrying = matches!(queue.front(), Some((_, Job::Retry(_))));
            if queue.is_empty() || (finished >= renewal && !is_retrying) {
                queue = self.ready_jobs();
                finished = 0;
            }
            while running.len() < CONCURRENCY
                && let Some((cost, job)) = queue.pop_front()
            {
                if let Some(endpoint) = job.endpoint() {
                    self.searches[endpoint].borrow_mut().is_busy = true;
                }
                let options = RunOptions { is_urgent: cost <= URGENT_COST, ..RunOptions::default() };
                running.push(self.run_job(job, options));
            }
            if running.next().await.is_some() {
                finished += 1;
                continue;
            }

            queue = self.retries();
            if queue.is_empty() || !self.service.pause(pause).await {
                break;
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn run_job(&self, job: Job, options: RunOptions) {
        match job {
            Job::SendOnce(endpoint) => self.send_once(endpoint).await,
            Job::Search(endpoint) => self.search(endpoint, options).await,
            Job::TryVariations(endpoint) => self.try_variations(endpoint, options).await,
            Job::Relist(endpoint) => self.relist(endpoint, options).await,
            Job::BindCreator(resource) => self.bind_creator(resource).await,
            Job::Retry(endpoint) => self.retry(endpoint).await,
        }
        if let Some(endpoint) = job.endpoint() {
            self.searches[endpoint].borrow_mut().is_busy = false;
        }
    }

    fn ready_jobs(&self) -> VecDeque<(usize, Job)> {
        let endpoints = 0..self.graph.endpoints.len();
        let idle = || endpoints.clone().filter(|endpoint| !self.searches[*endpoint].borrow().is_busy);
        for endpoint in idle() {
            let epochs = &self.supply.borrow().epochs;
            let epoch =
                self.graph.endpoints[endpoint].resources.iter().map(|resource| epochs[*resource]).sum();
            if self.searches[endpoint].borrow_mut().restart_at(epoch) {
                self.record_status(endpoint);
            }
        }

        let mut jobs: Vec<(usize, Job)> = idle().filter_map(|endpoint| self.job_for(endpoint)).collect();
        if S::IS_LIVE {
            for resource in 0..self.graph.resources.len() {
                if self.next_untried_creator(resource).is_some() {
                    jobs.push((COST_OF_BINDING_CREATOR, Job::BindCreator(resource)));
                }
            }
        }
        jobs.sort_by_key(|(cost, job)| (*cost, job.rank(&self.graph)));
        jobs.into()
    }

    fn job_for(&self, id: EndpointId) -> Option<(usize, Job)> {
        let (endpoint, search) = (&self.graph.endpoints[id], self.searches[id].borrow());
        if S::IS_LIVE && self.is_due_for_relisting(id) {
            return Some((COST_OF_RELISTING, Job::Relist(id)));
        }
        if search.success.is_some() {
            return (!search.has_tried_variations).then_some((COST_OF_VARIATIONS, Job::TryVariations(id)));
        }
        if self.recorded.contains_key(&id) && search.tries == 0 {
            return Some((0, Job::Search(id)));
        }
        let Some(weight) = self.search_weight(id) else {
            return (S::IS_LIVE && !search.was_sent).then_some((COST_OF_FIRST_SEND, Job::SendOnce(id)));
        };
        let spent = search.tries + search.extra_cost;
        let cost = if endpoint.may_create() { spent * weight / 3 } else { (1 + spent) * weight };
        // A first try usually succeeds, and a read is the cheapest request.
        let is_first_read = search.tries == 0 && endpoint.is_read() && weight == 1;
        let cost = if is_first_read {
            0
        } else if search.was_sent {
            cost
        } else {
            cost.min(COST_OF_FIRST_SEND)
        };
        (!search.is_exhausted(self.supply.borrow().version)).then_some((cost, Job::Search(id)))
    }

    /// Returns the cost of each try of an operation, or `None` if the operation must wait for an object.
    fn search_weight(&self, id: EndpointId) -> Option<usize> {
        let (endpoint, supply) = (&self.graph.endpoints[id], self.supply.borrow());
        let Some((&resource, parents)) = endpoint.resources.split_last() else { return Some(1) };
        if parents.iter().any(|parent| supply.default_key(*parent).is_none()) {
            return None;
        }
        if supply.default_key(resource).is_some() {
            return Some(1);
        }

        let node = &self.graph.resources[resource];
        let is_working_create =
            |id: &&EndpointId| self.graph.endpoints[**id].may_create() && !supply.calls_of[**id].is_empty();
        let is_awaited = |supplier: &EndpointId| {
            let other = &self.graph.endpoints[*supplier];
            // Two operations that may both choose the key must not wait for each other.
            let goes_first = !other.may_choose_key() || !endpoint.may_choose_key();
            goes_first && *supplier != id && self.is_in_progress(*supplier, resource, CREATE_TRIES)
        };
        // A create that needs no other object gives the cheapest key.
        let depth = |id: &EndpointId| self.graph.endpoints[*id].resources.len();
        let least_depth = node.suppliers.iter().filter(is_working_create).map(depth).min();
        let has_object = least_depth.is_some();
        let is_cheaper = |it: &EndpointId| {
            least_depth.is_none_or(|minimal| self.graph.endpoints[*it].may_create() && depth(it) < minimal)
        };
        let is_being_enriched = |it: &EndpointId| {
            self.searches[*it].borrow().enriched.is_some() && supply.calls_of[*it].is_empty()
        };
        if node.suppliers.iter().any(is_being_enriched)
            || node.suppliers.iter().filter(|it| is_cheaper(it)).any(is_awaited)
        {
            return None;
        }
        let probes = &node.endpoints[..node.endpoints.len().min(KEY_PROBES)];
        if probes.contains(&id) || endpoint.may_choose_key() {
            return Some(if has_object || endpoint.may_choose_key() { 1 } else { 2 });
        }
        (!probes.iter().any(|probe| self.is_in_progress(*probe, resource, KEY_PROBE_TRIES))).then_some(4)
    }

    /// Returns whether an operation can be tried now, and may still supply a key for the resource within `tries`
    /// tries.
    fn is_in_progress(&self, id: EndpointId, resource: ResourceId, tries: usize) -> bool {
        let (endpoint, search, supply) =
            (&self.graph.endpoints[id], self.searches[id].borrow(), self.supply.borrow());
        // An operation on the object itself, or a probe, can start without a key for this resource.
        let finds_key = endpoint.resource() == Some(resource)
            && (endpoint.operation.ends_in_variable()
                || !self.graph.resources[resource].suppliers.contains(&id));
        let has_key = |it: &ResourceId| supply.default_key(*it).is_some() || (finds_key && *it == resource);
        let can_start = endpoint.resources.iter().all(has_key);
        match search.success {
            Some(_) => supply.calls_of[id].is_empty(),
            None => can_start && search.tries < tries && !search.has_run_out(),
        }
    }

    fn retries(&self) -> VecDeque<(usize, Job)> {
        let failing = (0..self.graph.endpoints.len())
            .filter(|endpoint| self.searches[*endpoint].borrow().is_worth_retrying());
        failing.map(|endpoint| (usize::MAX, Job::Retry(endpoint))).collect()
    }
}
