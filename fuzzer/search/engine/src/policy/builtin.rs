//! The registry of policies, which `--scheduler` chooses from.

use super::aided::Aided;
use super::baseline::Baseline;
use super::interface::Policy;
use super::tuned::TunedExp3;
use super::weighted::Weighted;
use crate::registry::Registry;
use crate::strategy::{Cost, Strategy};

pub type Policies = Registry<dyn Fn(&Strategy) -> Box<dyn Policy> + Send + Sync>;

impl Default for Policies {
    fn default() -> Self {
        let mut all = Self::empty();
        all.register("exp3", "Our tuned Exp3, over entries and over tasks", |it| TunedExp3::new(cost(it)));
        all.register("cloudfuzz", "CloudFuzz's Exp3 as published", |it| Baseline::cloudfuzz(cost(it)));
        all.register("exp3-seed", "CF-seed: that Exp3 over entries, and go-fuzz's mix of tasks", |it| {
            Baseline::exp3_seed(cost(it))
        });
        all.register("gofuzz", "go-fuzz's scores for entries, and its mix of tasks", |_| Baseline::gofuzz());
        all.register("queue", "Entries and tasks in turn", |_| Baseline::queue());
        all.register("random", "Entries and tasks uniformly at random", |_| Baseline::random());
        all.register("ucb", "UCB1 over entries and over tasks", |it| Baseline::ucb(cost(it)));
        all.register("weighted", "LibAFL's weighted scheduler with the FAST schedule", |_| Weighted::new());
        all
    }
}

impl Policies {
    /// `create` is called once in each client.
    pub fn register<P: Policy + 'static>(
        &mut self,
        name: &'static str,
        description: &'static str,
        create: impl Fn(&Strategy) -> P + Send + Sync + 'static,
    ) {
        self.insert(name, description, Box::new(move |strategy| Box::new(create(strategy))));
    }

    /// The policy that the strategy names, if it is registered.
    pub fn create(&self, strategy: &Strategy) -> Option<Box<dyn Policy>> {
        let (_, create) = self.factories().find(|(name, _)| *name == strategy.policy)?;
        Some(Box::new(Aided::new(create(strategy), strategy.aids)))
    }
}

fn cost(strategy: &Strategy) -> spanfuzz_schedule::Cost {
    match strategy.cost {
        Cost::All => spanfuzz_schedule::Cost::All,
        Cost::Mutation => spanfuzz_schedule::Cost::Handling,
    }
}
