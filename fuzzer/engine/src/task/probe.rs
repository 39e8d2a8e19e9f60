//! Puts each operation of a user's seed to the checks that are on. The oracles judge the runs, as they do any.

use futures_util::future::join_all;
use spanfuzz_execute::Ask;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::Mutant;
use spanfuzz_oracle::Checks;

use super::{Lab, Trials, whole};

/// Of one operation, over all seeds.
const MAX_STEPS_PROBED: u8 = 2;

pub async fn probe(trials: &impl Trials, lab: &Lab, seed: &Sequence) -> Option<()> {
    let run = whole(trials, Some(seed).filter(|_| !lab.checks.is_empty())?).await?;
    let mut probes = Vec::new();
    {
        let knowledge = lab.knowledge.borrow();
        let examples: Vec<_> = knowledge.grammar.first_examples().collect();
        for (position, step) in seed.steps.iter().enumerate() {
            for &check in &lab.checks {
                let made = Checks::probes(check, (seed, &run), position, &examples);
                if !made.is_empty() && lab.is_new((check, &step.operation), MAX_STEPS_PROBED) {
                    probes.extend(made);
                }
            }
        }
    }
    let try_out = async |probe| drop(trials.try_out(Mutant::of(probe), Ask::default()).await);
    join_all(probes.into_iter().map(try_out)).await;
    Some(())
}
