//! Puts each operation of a user's seed to the checks that are on. The oracles judge the runs, as they do any.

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
    trials.try_all(probes.into_iter().map(Mutant::of)).await;
    Some(())
}
