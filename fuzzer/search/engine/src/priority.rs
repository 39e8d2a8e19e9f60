//! Which kind of work goes first. This holds under every policy, which only chooses within the last item.
//!
//! 1. Confirming a fault and triage start at once. Near the end of a budget, requests are reserved for them.
//!    Exploration and mutation pause while the controls of a confirmation fail. Findings take turns at being minimised.
//! 2. Seeds are primed, and the entries of an earlier build are run again, before any mutation.
//! 3. Exploration has a head start, and after that a share of the time.
//! 4. All other time goes to rounds of a task on an entry. Analyses take entries in the order of their [`Rank`].

use std::cell::Cell;
use std::time::Duration;

use tokio::time::Instant;

use crate::entry::CorpusEntry;
use crate::gauge::Gauge;

/// How many seeds are primed at once, and how many outdated entries are run again at once.
pub const CONCURRENT_SEEDS: usize = 32;

/// How many findings are minimised at once. A large service shows dozens in its first minute, and minimising them all
/// together would leave no time for the search.
pub const CONCURRENT_MINIMISATIONS: usize = 2;

/// One seed is checked for staleness after this many runs of mutants, which costs about 1% of the requests.
pub const RUNS_PER_SEED_CHECK: u64 = 400;

/// Mutation waits at most this long for exploration, once there is a seed.
pub const HEAD_START: Duration = Duration::from_secs(2);

/// Bounds the runs that have left the window and wait for late reports.
const MAX_JOBS: usize = 16_384;

/// The requests that are reserved for each job, to triage what it finds.
const JOB_RESERVE: usize = 8;

/// The requests that are reserved for each fault being confirmed. Its runs go one by one, so a full window of mutants
/// would use up the budget first.
const FAULT_RESERVE: usize = 512;

/// Exploration's share of the time while it has ideas that are likely to work. An operation that succeeds opens far
/// more code than a mutant does.
const URGENT_EXPLORATION_SHARE: f64 = 0.75;

/// Exploration's share for the rest of the campaign.
const EXPLORATION_SHARE: f64 = 0.15;

/// Neither exploration nor the other work gets further ahead than this many seconds, so that one hang does not stall
/// it for long.
const MAX_LEAD: f64 = 1.5;

/// The other work counts as idle when none of its runs has ended for this long.
const IDLE: Duration = Duration::from_millis(200);

/// The share of the time that may go to the triage of runs that are new only in their hit counts. On a live service,
/// those mostly follow the length of some list, which other sequences change.
const HIT_COUNT_SHARE: f64 = 0.04;

/// About how many runs a triage takes.
const TRIAGE_RUNS: f64 = 4.0;

/// The order in which analyses take entries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Seed,
    Accepted,
    Rejected,
    /// New only in how often it runs some edge.
    HitCountsOnly,
}

impl Rank {
    pub fn of(entry: &CorpusEntry) -> Self {
        if !entry.origin.is_seed && entry.new_edges == 0 {
            Self::HitCountsOnly
        } else if !entry.origin.succeeded {
            Self::Rejected
        } else if entry.origin.is_seed {
            Self::Seed
        } else {
            Self::Accepted
        }
    }
}

/// Keeps account of the shares. Neither exploration nor mutation waits for a side that has nothing to do.
#[derive(Default)]
pub struct Priorities {
    /// The seconds by which the other work is ahead of exploration. It is negative while exploration is ahead.
    lead: Cell<f64>,
    others_last_ran: Cell<Option<Instant>>,
    /// The seconds that may still go to the triage of hit counts.
    hit_count_allowance: Cell<f64>,
    /// The urgent runs of exploration that wait or are in flight.
    pub urgent_explorations: Gauge,
    /// The explorations that wait before they try again. They need no reserve.
    pub paused_explorations: Gauge,
    pub pending_faults: Gauge,
    /// The jobs that wait for the service to recover. They need no reserve either.
    pub waiting_jobs: Gauge,
    /// The jobs that need exploration and mutation to pause.
    pub pauses: Gauge,
    pub runs_in_flight: Gauge,
}

impl Priorities {
    /// Whether a round may launch another run.
    pub fn may_mutate(&self, jobs: usize, requests_left: u64) -> bool {
        let working = jobs - self.paused_explorations.get() - self.waiting_jobs.get();
        let reserved = working * JOB_RESERVE + self.pending_faults.get() * FAULT_RESERVE;
        let is_explorations_turn = self.urgent_explorations.get() > 0 && self.lead.get() > 0.0;
        jobs < MAX_JOBS && requests_left > reserved as u64 && !is_explorations_turn && self.pauses.get() == 0
    }

    pub fn may_explore(&self) -> bool {
        let is_its_turn =
            self.lead.get() >= 0.0 || self.others_last_ran.get().is_none_or(|last| last.elapsed() >= IDLE);
        is_its_turn && self.pauses.get() == 0
    }

    /// Takes the cost of one run of the sequence, and spends the allowance if the answer is yes.
    pub fn may_triage_hit_counts(&self, run_seconds: f64) -> bool {
        let left = self.hit_count_allowance.get() - run_seconds * TRIAGE_RUNS;
        if left >= 0.0 {
            self.hit_count_allowance.set(left);
        }
        left >= 0.0
    }

    pub fn charge_round(&self, seconds: f64) {
        self.hit_count_allowance.update(|allowance| allowance + seconds * HIT_COUNT_SHARE);
        self.charge_job(seconds);
    }

    /// Charges a run of priming or triage.
    pub fn charge_job(&self, seconds: f64) {
        self.add_lead(seconds);
        self.others_last_ran.set(Some(Instant::now()));
    }

    pub fn charge_exploration(&self, seconds: f64, is_urgent: bool) {
        let share = if is_urgent { URGENT_EXPLORATION_SHARE } else { EXPLORATION_SHARE };
        self.add_lead(-seconds * (1.0 - share) / share);
    }

    fn add_lead(&self, seconds: f64) {
        self.lead.update(|lead| (lead + seconds).clamp(-MAX_LEAD, MAX_LEAD));
    }
}
