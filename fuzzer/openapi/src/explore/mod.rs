//! Finds sequences that a service accepts. They grow breadth-first: an operation is tried after prefixes that have
//! succeeded, and if it succeeds, it becomes a prefix itself.
//!
//! `order` says what to try when, `search` what to try next, and `draft` makes a sequence of that from the `supply`.

mod draft;
mod meaning;
mod order;
mod refusal;
mod search;
mod supply;
mod traffic;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};

use futures_util::stream::{self, StreamExt};
use spanfuzz_ir::http::{Response, succeeded};
use spanfuzz_ir::{Codec, Sequence, StepId, Value};

use self::draft::{Call, Draft, NEW_STEPS, Plan};
use self::meaning::Subject;
use self::search::Search;
use self::supply::{Success, Supply};
use crate::description::{Description, is_json};
use crate::sample::Field;
use crate::seeds::described_answer;

/// How many operations are tried at once.
const AT_ONCE: usize = 8;

/// An exploration sends at most this many requests.
pub const MAX_REQUESTS: u64 = 200_000;

/// Every operation has a seed. This many more are added.
const MAX_FURTHER_SEEDS: usize = 1000;

/// What is explored.
pub trait Service {
    /// Runs a sequence, and gives the answer to each step that got one. `None` ends the sending.
    fn run(&self, sequence: &Sequence) -> impl Future<Output = Option<Vec<(StepId, Response)>>>;
}

/// Calls `found` with each sequence that succeeds or gets a server error, and in the end with those that got no
/// answer and the best tries of each operation that never succeeded. An operation that succeeds as the traffic has
/// it is left to the traffic.
pub async fn explore(
    description: &Description,
    traffic: &[Sequence],
    service: &impl Service,
    requests: u64,
    found: impl Fn(Sequence),
) {
    let calls = description.operations.iter().enumerate().map(|(number, operation)| Call {
        description,
        number,
        operation,
        subject: Subject::of(operation, &description.schemas),
    });
    let calls: Vec<Call> = calls.collect();
    let explorer = Explorer {
        service,
        found,
        recorded: traffic::recorded(description, traffic),
        supply: RefCell::default(),
        requests_left: Cell::new(requests.min(MAX_REQUESTS)),
        further_seeds: Cell::new(0),
        next_id: Cell::new(0),
    };
    let mut searches: Vec<Search> = calls.iter().map(|_| Search::default()).collect();
    let waves = order::waves(&calls);
    // A pass that has made new prefixes may have opened the way for an operation that failed.
    loop {
        let prefixes = explorer.supply.borrow().prefixes.len();
        for wave in &waves {
            let visits = wave.iter().map(|&it| explorer.visit(&calls[it], std::mem::take(&mut searches[it])));
            let visited: Vec<_> = stream::iter(visits).buffer_unordered(AT_ONCE).collect().await;
            visited.into_iter().for_each(|(number, search)| searches[number] = search);
        }
        if explorer.supply.borrow().prefixes.len() == prefixes {
            break;
        }
    }
    for (call, search) in calls.iter().zip(searches) {
        search
            .leftovers(|| explorer.draft(call, &Plan::default()).sequence)
            .iter()
            .for_each(|it| explorer.report(it));
    }
}

struct Explorer<'a, S, F> {
    service: &'a S,
    found: F,
    recorded: HashMap<usize, Sequence>,
    supply: RefCell<Supply>,
    requests_left: Cell<u64>,
    further_seeds: Cell<usize>,
    next_id: Cell<u32>,
}

impl<S: Service, F: Fn(Sequence)> Explorer<'_, S, F> {
    async fn visit(&self, call: &Call<'_>, mut search: Search) -> (usize, Search) {
        if search.visits == 0 && !search.has_succeeded {
            search.has_succeeded = self.replay(call).await.is_some();
        }
        if search.resume(call, &self.supply.borrow()) {
            self.try_plans(call, &mut search).await;
        }
        (call.number, search)
    }

    async fn try_plans(&self, call: &Call<'_>, search: &mut Search) {
        let (mut sent, mut has_failed) = (HashSet::new(), false);
        while let Some((plan, turns)) = search.next() {
            if search.has_succeeded && self.further_seeds.get() >= MAX_FURTHER_SEEDS {
                return;
            }
            let draft = self.draft(call, &plan);
            // Plans may differ only in what this operation does not have.
            if !sent.insert(traffic::renumbered(&draft.sequence, 0)) {
                continue;
            }
            let Some(response) = self.send(&draft.sequence).await else {
                search.got_no_answer(&plan, draft.sequence);
                continue;
            };
            if succeeded(response.status) {
                self.further_seeds.update(|seeds| seeds + usize::from(search.has_succeeded));
                self.report(&draft.sequence);
                let is_first = !search.has_succeeded;
                let prefix = is_first.then(|| self.keep(call, &draft.sequence, &draft.fields, &response));
                search.accepted(call, &plan, &draft, &self.supply.borrow(), prefix.flatten());
            } else {
                if response.status >= 500 && !std::mem::replace(&mut has_failed, true) {
                    self.report(&draft.sequence);
                }
                search.refused(call, (plan, turns), draft, &response, &self.supply.borrow());
            }
        }
    }

    /// Makes a prefix of the traffic's own way to the operation, if it has one that still succeeds.
    async fn replay(&self, call: &Call<'_>) -> Option<()> {
        let recorded = self.recorded.get(&call.number)?;
        let sequence = traffic::renumbered(recorded, self.take_ids(recorded.steps.len() + 1));
        let response = self.send(&sequence).await.filter(|response| succeeded(response.status))?;
        self.keep(call, &sequence, &traffic::path_fields(sequence.steps.last()?, call.operation), &response);
        Some(())
    }

    fn draft(&self, call: &Call, plan: &Plan) -> Draft {
        call.draft(plan, &self.supply.borrow(), self.take_ids(NEW_STEPS))
    }

    fn take_ids(&self, count: usize) -> u32 {
        self.next_id.replace(self.next_id.get() + count as u32)
    }

    /// The answer to the last step.
    async fn send(&self, sequence: &Sequence) -> Option<Response> {
        self.requests_left.set(self.requests_left.get().checked_sub(sequence.steps.len() as u64)?);
        let Some(answers) = self.service.run(sequence).await else {
            self.requests_left.set(0);
            return None;
        };
        let last = sequence.steps.last()?.id;
        answers.into_iter().find(|(step, _)| *step == last).map(|(_, response)| response)
    }

    fn report(&self, sequence: &Sequence) {
        (self.found)(traffic::renumbered(sequence, 0));
    }

    /// Nothing follows a delete, whose object is gone.
    fn keep(&self, call: &Call, sequence: &Sequence, fields: &[Field], response: &Response) -> Option<usize> {
        let step = sequence.steps.last().filter(|_| call.operation.method != "DELETE")?;
        // Only the start of a long answer is kept, though references are resolved in all of it.
        let is_cut = !response.body.is_empty()
            && response.header("content-type").is_some_and(|it| is_json(&it.to_string()));
        let described = || Codec::Json.decode(&described_answer(call.description, call.operation).body);
        let body: Option<Value> = Codec::Json.decode(&response.body).or_else(|| is_cut.then(described)?);
        let success =
            Success { operation: call.operation, subject: &call.subject, step, fields, response, body };
        Some(self.supply.borrow_mut().add(sequence.steps.clone(), &success))
    }
}
