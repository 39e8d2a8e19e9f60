//! The registry of tasks, which `--without` chooses from.

use super::interface::{Created, Task, TaskError, TaskSetup};
use super::{distance, learned, pilot, probe, random, roam, routes, rows, smash, sonar, sweep};
use crate::registry::Registry;
use crate::strategy::Mutation;

pub type Tasks = Registry<dyn Fn(&TaskSetup) -> Created + Send + Sync>;

/// These cannot be turned off by name. Without havoc there may be nothing to do, and `--check` governs the probes.
const ALWAYS_ON: [&str; 2] = ["havoc", "probe"];

impl Default for Tasks {
    fn default() -> Self {
        let mut all = Self::empty();
        all.register("havoc", "Random changes, several at a time", random::create_havoc);
        all.register(
            "versify",
            "Changes to many fields at once, each to a value that was accepted",
            random::create_versify,
        );
        all.register("sweep", "Every small number and every character, in each field in turn", sweep::create);
        all.register("probe", "The requests that the checkers need", probe::create);
        all.register("pilot", "The deterministic pass over each new entry", pilot::create);
        all.register(
            "sonar",
            "All that agents report besides coverage: comparisons and constants",
            sonar::create,
        );
        all.register(
            "distance",
            "Moving several numbers until the operands of a comparison meet",
            distance::create,
        );
        all.register("smash", "Minimising each new entry, and following up on its writes", smash::create);
        all.register("rows", "Writing the rows that SQL queries ask for and do not find", rows::create);
        all.register("routes", "The routes that only the services' code declares", routes::create);
        all.register("learned", "Pythia's learned mutator, and its training", learned::create);
        all.register("roam", "Reading paths that no seed has, on a disposable system", roam::create);
        all
    }
}

impl Tasks {
    pub fn register(
        &mut self,
        name: &'static str,
        description: &'static str,
        create: impl Fn(&TaskSetup) -> Created + Send + Sync + 'static,
    ) {
        self.insert(name, description, Box::new(create));
    }

    /// The tasks that the user can turn off, each with its line of help.
    pub fn optional(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.choices().filter(|(name, _)| !ALWAYS_ON.contains(name))
    }

    pub(crate) fn create(&self, setup: &TaskSetup) -> Result<Vec<NamedTask>, TaskError> {
        let strategy = &setup.context.strategy;
        let mut tasks = Vec::new();
        for (name, create) in self.factories() {
            // The user's choice of a single mutator overrides the policy's mix.
            let is_in_mix = strategy.mutation == Mutation::Learned
                || setup.context.corpus.borrow_mut().policy().uses_task(name);
            if (ALWAYS_ON.contains(&name) || (strategy.allows(name) && is_in_mix))
                && let Some(task) = create(setup)?
            {
                tasks.push((name, task));
            }
        }
        Ok(tasks)
    }
}

type NamedTask = (&'static str, Box<dyn Task>);
