//! What the studies of corpus entries share.

use std::cell::RefCell;
use std::hash::Hash;

use ahash::{AHashMap, RandomState};
use fastrand::Rng;
use futures_util::future::join_all;
use spanfuzz_executor::{Execute, TraceFlags};
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::{Knowledge, Mutant, around};
use spanfuzz_observation::{Feature, Observation};
use spanfuzz_oracle::Check;

use super::whole;

/// When this many things have been tried, all are forgotten, and may be tried again. It is what a table of 4 MB holds.
const MAX_TRIED: usize = 7 << 15;

/// An executor whose runs are also judged, as any mutant's are.
pub trait Trials: Execute {
    fn try_out(&self, mutant: Mutant, ask: TraceFlags) -> impl Future<Output = Observation>;

    /// For mutants of which only the judging matters.
    async fn try_all(&self, mutants: impl IntoIterator<Item = Mutant>) {
        join_all(
            mutants.into_iter().map(async |mutant| drop(self.try_out(mutant, TraceFlags::default()).await)),
        )
        .await;
    }
}

/// A corpus entry under study.
#[derive(Clone)]
pub struct Subject {
    pub sequence: Sequence,
    pub is_seed: bool,
    /// The features for which it was kept.
    pub own: Vec<Feature>,
}

pub struct Lab {
    pub knowledge: RefCell<Knowledge>,
    pub rng: RefCell<Rng>,
    /// Those that seeds are probed for.
    pub checks: Vec<Check>,
    /// How often each thing has been tried. Most entries are much like their parents, and this keeps a study to
    /// what is new in one.
    tried: RefCell<AHashMap<u64, u8>>,
}

impl Lab {
    pub fn new(seed: u64) -> Self {
        let (knowledge, checks, tried) = Default::default();
        Self { knowledge, rng: Rng::with_seed(seed).into(), checks, tried }
    }

    /// Counts a try, and says whether it is one of the first `most`.
    pub fn is_new(&self, thing: impl Hash, most: u8) -> bool {
        let mut tried = self.tried.borrow_mut();
        if tried.len() >= MAX_TRIED {
            tried.clear();
        }
        let count = tried.entry(RandomState::with_seeds(1, 2, 3, 4).hash_one(thing)).or_default();
        *count = count.saturating_add(1);
        *count <= most
    }
}

/// A short sequence in which a step fares as it did in `run`, and the step's position in it.
pub async fn excerpt(
    system: &impl Execute,
    sequence: &Sequence,
    position: usize,
    run: &Observation,
) -> Option<(Sequence, usize)> {
    let (id, (short, at)) = (sequence.steps[position].id, around(sequence, position));
    let status = |run: &Observation| run.exchange(id).map(|exchange| exchange.status());
    let holds =
        short.steps.len() == sequence.steps.len() || status(&whole(system, &short).await?) == status(run);
    Some(if holds { (short, at) } else { (sequence.clone(), position) })
}
