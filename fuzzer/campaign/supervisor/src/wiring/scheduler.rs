//! Draws seeds and tasks by the chosen policy, and rewards both by gain.

use libafl::corpus::{Corpus, CorpusId, Testcase};
use libafl::schedulers::{RemovableScheduler, Scheduler};
use libafl::state::{HasCorpus, HasRand};
use libafl::{Error, HasMetadata};
use libafl_bolts::rands::Rand;
use spanfuzz_ir::{Sequence, Step};
use spanfuzz_schedule::{Bandit, Draw, Exp3, Fixed, Gain, PaperExp3, Queue, Ucb, Work};

use super::power::Power;
use super::{Provenance, SequenceInput, State};
use crate::task::Task;
use crate::{Cost, Policy, Strategy};

/// Runs per draw.
pub const ROUND: usize = 16;

/// T of CloudFuzz's algorithm 2, until a campaign outlasts it.
const HORIZON: u64 = 4096;

/// The prior of an entry that the service refuses. Most of a corpus is such, one entry for each check on the way
/// in, and their mutants mostly end at the same check.
const REFUSED: f64 = 0.2;

/// The prior of an entry that is new only in its hit counts.
const RECOUNTED: f64 = 0.2;

/// The bounds of the factor that an entry's cost, against the usual one, puts on its prior.
const THRIFT: (f64, f64) = (0.1, 2.0);

/// A request of this many bytes halves its entry's prior. A mutation is thinned out in a list of 100 copies,
/// and a round's latency, which is mostly queueing, hardly shows what such a request costs.
const LARGE: f64 = 1000.0;

/// Of the time, for the pilot, sonar and smash while they are at the user's seeds.
const STUDY_SHARE: f64 = 0.6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Appetite {
    Asleep,
    Awake,
    /// At the user's seeds, from which all else descends.
    Urgent,
}

pub struct Bandits {
    policy: Policy,
    seeds: Box<dyn Bandit>,
    tasks: Box<dyn Bandit>,
    /// If there is one, it draws the seeds.
    power: Option<Power>,
    gain: Gain,
    /// One for each arm, in rising order of ID.
    entries: Vec<Seed>,
    /// Running means over entries, for go-fuzz's score.
    usual: Measure,
    /// The means of the logarithms of the entries' hits, and of the seconds that a run takes.
    typical: (f64, f64),
    rounds: f64,
    draw: Option<Draw>,
    is_urgents_turn: bool,
    /// The seconds by which the studies are behind their share.
    owed: f64,
}

struct Seed {
    id: CorpusId,
    /// The part of its prior that never changes.
    promise: f64,
    /// The part that its cost makes.
    thrift: f64,
    edges: f64,
    rounds: u32,
}

#[derive(Clone, Copy, Default)]
struct Measure {
    seconds: f64,
    edges: f64,
}

/// How a round on a seed went.
pub struct Outcome {
    pub work: Work,
    pub runs: u32,
    /// How many runs have had the rarest of the seed's own edges.
    pub rarity: u32,
}

impl Bandits {
    pub fn new(strategy: &Strategy, state: &mut State) -> Self {
        let policy = strategy.policy;
        let bandit = |policy| -> Box<dyn Bandit> {
            match policy {
                Policy::Exp3 => Box::new(Exp3::default()),
                Policy::Cloudfuzz | Policy::Exp3Seed => Box::new(PaperExp3::new(HORIZON)),
                Policy::Gofuzz | Policy::Random => Box::new(Fixed::default()),
                Policy::Queue | Policy::Weighted => Box::new(Queue::default()),
                Policy::Ucb => Box::new(Ucb::default()),
            }
        };
        let for_tasks = if policy == Policy::Exp3Seed { Policy::Gofuzz } else { policy };
        let mut tasks = bandit(for_tasks);
        Task::ALL.iter().for_each(|&task| tasks.add_arm(task_prior(for_tasks, task)));
        let cost = if strategy.cost == Cost::All {
            spanfuzz_schedule::Cost::All
        } else {
            spanfuzz_schedule::Cost::Handling
        };
        Self {
            policy,
            seeds: bandit(policy),
            tasks,
            power: (policy == Policy::Weighted).then(|| Power::new(state)),
            gain: if policy == Policy::Exp3 { Gain::tuned(cost) } else { Gain::as_in_the_paper(cost) },
            entries: Vec::new(),
            usual: Measure::default(),
            typical: (0.0, 0.0),
            rounds: 0.0,
            draw: None,
            is_urgents_turn: false,
            owed: 0.0,
        }
    }

    /// The draw behind the last seed. Its reward comes many draws later, so it travels with the round.
    pub fn take_draw(&mut self) -> Option<Draw> {
        self.draw.take()
    }

    pub fn draw_task(
        &mut self,
        appetite: impl Fn(Task) -> Appetite,
        rng: &mut fastrand::Rng,
    ) -> Option<(Task, Draw)> {
        // Havoc finds shallow edges quickly at the start, and would keep the pilot and sonar waiting for minutes on a
        // slow service. So every other draw is among the urgent tasks alone, while they are behind their share.
        let appetites = Task::ALL.map(appetite);
        self.is_urgents_turn = !self.is_urgents_turn
            && self.policy == Policy::Exp3
            && self.owed >= 0.0
            && appetites.contains(&Appetite::Urgent);
        let least = if self.is_urgents_turn { Appetite::Urgent } else { Appetite::Awake };
        for (arm, appetite) in appetites.into_iter().enumerate() {
            self.tasks.set_awake(arm, appetite >= least);
        }
        self.tasks.draw(rng).map(|draw| (Task::ALL[draw.arm], draw))
    }

    /// How many mutants the current seed gets.
    pub fn energy(&self, state: &State) -> Result<usize, Error> {
        self.power.as_ref().map_or(Ok(ROUND), |_| Power::energy(state))
    }

    /// How often an entry is run, on average.
    pub fn uses(&self) -> f64 {
        self.rounds * ROUND as f64 / self.entries.len().max(1) as f64
    }

    /// To be called for every run.
    pub fn observe(&self, state: &mut State, path: impl FnOnce() -> u64) -> Result<(), Error> {
        self.power.as_ref().map_or(Ok(()), |_| Power::count_path(state, path()))
    }

    pub fn reward(&mut self, task: Draw, seed: Option<Draw>, Outcome { work, runs, rarity }: Outcome) {
        let reward = self.gain.reward(work);
        self.tasks.reward(task, reward);
        let was_study = Task::STUDIES.contains(&Task::ALL[task.arm]);
        self.owed += work.execution * (STUDY_SHARE - f64::from(was_study));
        let Some(draw) = seed else { return };
        self.seeds.reward(draw, reward);
        self.rounds += 1.0;
        let entry = &mut self.entries[draw.arm];
        entry.rounds = entry.rounds.saturating_add(1);
        match self.policy {
            Policy::Exp3 => {
                let seconds = (work.execution / f64::from(runs.max(1))).ln();
                self.typical.1 += (seconds - self.typical.1) / self.rounds.min(200.0);
                let thrift = (self.typical.1 - seconds).exp().clamp(THRIFT.0, THRIFT.1);
                entry.thrift = (entry.thrift * thrift).sqrt();
                self.seeds.set_prior(draw.arm, entry.prior(rarity));
            }
            Policy::Gofuzz => {
                let own = Measure { seconds: work.execution / f64::from(runs), edges: entry.edges };
                self.seeds.set_prior(draw.arm, self.usual.score(own, self.rounds));
            }
            _ => {}
        }
    }
}

fn task_prior(policy: Policy, task: Task) -> f64 {
    match (policy, task) {
        // By the edges a second that each finds on real services. Roaming is soon done.
        (Policy::Exp3, Task::Roam) => 64.0,
        (Policy::Exp3, Task::Sonar) => 32.0,
        (Policy::Exp3, Task::Havoc | Task::Smash) => 16.0,
        (Policy::Exp3, Task::Pilot) => 8.0,
        (Policy::Exp3, Task::Versify) => 4.0,
        // Triage comes first. Then one versify to nine mutations, and a round of sonar to a thousand.
        (Policy::Gofuzz, Task::Pilot | Task::Smash) => 1e9,
        (Policy::Gofuzz, Task::Havoc) => 750.0,
        (Policy::Gofuzz, Task::Sweep | Task::Roam) => 250.0,
        (Policy::Gofuzz, Task::Versify) => 1000.0 / 9.0,
        (Policy::Gofuzz, Task::Sonar) => ROUND as f64,
        _ => 1.0,
    }
}

impl Seed {
    /// Time goes to the code that has had the least, as in AFLFast. Its own rounds count too, or an entry whose
    /// mutants never reach its edges would be drawn for ever.
    fn prior(&self, runs: u32) -> f64 {
        self.promise * self.thrift / (f64::from(runs) + (f64::from(self.rounds) + 1.0) * ROUND as f64)
    }
}

impl Measure {
    /// go-fuzz prefers what is quicker and covers more than the average, within these bounds.
    fn score(&mut self, own: Self, rounds: f64) -> f64 {
        self.seconds += (own.seconds - self.seconds) / rounds;
        self.edges += (own.edges - self.edges) / rounds;
        (self.seconds / own.seconds).clamp(0.1, 3.0) * (own.edges / self.edges).clamp(0.25, 3.0)
    }
}

fn largest_request(sequence: &Sequence) -> usize {
    // A schema that travels with the step is pinned, and is not sent.
    let size = |step: &Step| {
        ["path", "query", "headers", "body"]
            .iter()
            .filter_map(|part| step.request.field(part))
            .map(|part| part.bytes().len())
            .sum()
    };
    sequence.steps.iter().map(size).max().unwrap_or_default()
}

impl Scheduler<SequenceInput, State> for Bandits {
    fn on_add(&mut self, state: &mut State, id: CorpusId) -> Result<(), Error> {
        if let Some(power) = &mut self.power {
            power.on_add(state, id)?;
        }
        let entry = state.corpus().get(id)?.borrow();
        let provenance = entry.metadata::<Provenance>()?;
        let is_recounted = provenance.new_edges == 0 && !provenance.origin.is_seed;
        let promise = if provenance.origin.succeeded { 1.0 } else { REFUSED }
            * if is_recounted { RECOUNTED } else { 1.0 };
        let hits = f64::from(provenance.hits.max(1)).ln();
        self.typical.0 += (hits - self.typical.0) / (self.entries.len() + 1) as f64;
        let bytes = entry.input().as_ref().map_or(0, |input| largest_request(&input.0));
        let seed = Seed {
            id,
            promise: promise / (1.0 + bytes as f64 / LARGE),
            thrift: ((self.typical.0 - hits) / 2.0).exp().clamp(THRIFT.0, THRIFT.1),
            edges: provenance.edges.max(1) as f64,
            rounds: 0,
        };
        self.seeds.add_arm(if self.policy == Policy::Exp3 { seed.prior(0) } else { 1.0 });
        self.entries.push(seed);
        Ok(())
    }

    fn next(&mut self, state: &mut State) -> Result<CorpusId, Error> {
        if let Some(power) = &mut self.power {
            return power.next(state);
        }
        self.draw = self.seeds.draw(&mut fastrand::Rng::with_seed(state.rand_mut().next()));
        let id = self
            .draw
            .map(|draw| self.entries[draw.arm].id)
            .ok_or_else(|| Error::empty("the corpus is empty"))?;
        self.set_current_scheduled(state, Some(id))?;
        Ok(id)
    }

    fn set_current_scheduled(&mut self, state: &mut State, id: Option<CorpusId>) -> Result<(), Error> {
        *state.corpus_mut().current_mut() = id;
        Ok(())
    }
}

impl RemovableScheduler<SequenceInput, State> for Bandits {
    fn on_remove(
        &mut self,
        state: &mut State,
        id: CorpusId,
        entry: &Option<Testcase<SequenceInput>>,
    ) -> Result<(), Error> {
        if let Ok(arm) = self.entries.binary_search_by_key(&id, |seed| seed.id) {
            self.seeds.set_awake(arm, false);
        }
        self.power.as_mut().map_or(Ok(()), |power| power.on_remove(state, id, entry))
    }
}

#[cfg(test)]
mod tests {
    use libafl::corpus::InMemoryCorpus;
    use libafl_bolts::rands::StdRand;
    use spanfuzz_observation::Origin;

    use super::*;

    /// The default bandits, over so many entries that are all alike.
    fn bandits(entries: usize) -> (Bandits, State) {
        let (corpus, solutions) = (InMemoryCorpus::new(), InMemoryCorpus::new());
        let mut state = State::new(StdRand::with_seed(1), corpus, solutions, &mut (), &mut ()).unwrap();
        let mut bandits = Bandits::new(&Strategy::default(), &mut state);
        for _ in 0..entries {
            let mut entry = Testcase::new(SequenceInput(Sequence::default()));
            let (coverage, own, path, took) = Default::default();
            let origin = Origin { is_seed: true, succeeded: true };
            entry.add_metadata(Provenance {
                origin,
                coverage,
                own,
                edges: 9,
                new_edges: 9,
                hits: 9,
                path,
                took,
            });
            let id = state.corpus_mut().add(entry).unwrap();
            bandits.on_add(&mut state, id).unwrap();
        }
        (bandits, state)
    }

    /// Plays rounds in which only havoc finds anything, and returns the entry and the task of each.
    fn play(entries: usize, pilot: Appetite, seconds: impl Fn(CorpusId) -> f64) -> Vec<(CorpusId, Task)> {
        let ((mut bandits, mut state), mut rng) = (bandits(entries), fastrand::Rng::with_seed(2));
        let appetite = |task| match task {
            Task::Havoc => Appetite::Awake,
            Task::Pilot => pilot,
            _ => Appetite::Asleep,
        };
        let round = |_| {
            let entry = bandits.next(&mut state).unwrap();
            let (task, draw) = bandits.draw_task(appetite, &mut rng).unwrap();
            let work =
                Work { edges: f64::from(task == Task::Havoc), execution: seconds(entry), ..Work::default() };
            let seed = bandits.take_draw();
            bandits.reward(draw, seed, Outcome { work, runs: ROUND as u32, rarity: 0 });
            (entry, task)
        };
        (0..1000).map(round).collect()
    }

    #[test]
    fn a_study_that_finds_nothing_gets_its_share_only_while_it_is_urgent() {
        let rounds = |pilot| play(1, pilot, |_| 0.01).iter().filter(|round| round.1 == Task::Pilot).count();
        let (urgent, awake) = (rounds(Appetite::Urgent), rounds(Appetite::Awake));
        assert!((500..650).contains(&urgent) && awake < 250, "{urgent} and {awake} of 1,000");
    }

    #[test]
    fn a_slow_entry_is_drawn_less_but_not_given_up() {
        let rounds = play(2, Appetite::Asleep, |entry| if entry.0 == 0 { 0.01 } else { 0.2 });
        let slow = rounds.iter().filter(|round| round.0.0 == 1).count();
        assert!((10..250).contains(&slow), "{slow} of 1,000");
    }
}
