//! The switches with which researchers compare techniques.

use clap::ValueEnum;
use spanfuzz_engine::{Cost, Mutation, Strategy};

pub const HEADING: &str = "Research";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct ResearchSettings {
    /// The policy that chooses corpus entries and tasks
    #[arg(long, value_name = "NAME", default_value_t = Strategy::default().policy)]
    pub scheduler: String,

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

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Coverage {
    Edge,
    Block,
}
