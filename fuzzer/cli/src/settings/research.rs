//! The switches with which researchers compare techniques.

use clap::ValueEnum;
use spanfuzz_engine::{Aids, Cost, Mutation, Strategy};

pub const HEADING: &str = "Research";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct ResearchSettings {
    /// The policy that chooses corpus entries and tasks
    #[arg(long, value_name = "NAME", default_value_t = Strategy::default().policy)]
    pub scheduler: String,

    /// Prefer rare, accepted, small and quick entries [default: on for exp3, off for the others]
    #[arg(long, value_name = "STATE")]
    pub entry_priors: Option<Switch>,

    /// Prefer the tasks that find most on real services [default: on for exp3, off for the others]
    #[arg(long, value_name = "STATE")]
    pub task_weights: Option<Switch>,

    /// Send fewer mutants of slow operations [default: on for exp3, off for the others]
    #[arg(long, value_name = "STATE")]
    pub slow_filter: Option<Switch>,

    /// Use no agents, even if the configuration file names some
    #[arg(long)]
    pub black_box: bool,

    /// What counts as coverage
    #[arg(long, value_name = "KIND", default_value = "edge")]
    pub coverage: Coverage,

    /// The level at which requests are mutated
    #[arg(long, value_name = "LEVEL", default_value = "all")]
    pub mutation: Mutation,

    /// Which time the scheduler counts as the cost of new coverage
    #[arg(long, value_name = "WHAT", default_value = "all")]
    pub cost: Cost,

    /// Turn off these parts of the fuzzer
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    pub without: Vec<String>,
}

impl ResearchSettings {
    pub fn aids(&self) -> Aids {
        let is_on = |switch: Option<Switch>| switch.map(|it| it == Switch::On);
        Aids {
            entry_priors: is_on(self.entry_priors),
            task_weights: is_on(self.task_weights),
            slow_filter: is_on(self.slow_filter),
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Coverage {
    Edge,
    Block,
}
