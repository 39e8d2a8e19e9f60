//! The settings for a campaign's inputs, output and budget.

use std::path::PathBuf;

use spanfuzz_learn::Preset;

use super::Time;
use crate::failure::{Failure, require};

pub const HEADING: &str = "Campaign";

const DEFAULT_IN_FLIGHT: u32 = 32;
const MAX_IN_FLIGHT: u32 = 4096;

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct CampaignSettings {
    /// Recorded traffic, API descriptions or schemas: files, folders, URLs, or - for standard input
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub seeds: Vec<PathBuf>,

    /// Import the files that appear in this folder during the run as seeds
    #[arg(long, value_name = "DIR")]
    pub watch: Option<PathBuf>,

    /// The folder for the corpus, the findings and the reports
    #[arg(long, value_name = "DIR", default_value = "spanfuzz-out")]
    pub out: PathBuf,

    /// Stop after this long, such as 60s or 2h [default: run until Ctrl-C]
    #[arg(long)]
    pub time: Option<Time>,

    /// Stop after this many requests
    #[arg(long, value_name = "N")]
    pub requests: Option<u64>,

    /// Send at most this many requests per second, over all clients
    #[arg(long, value_name = "N")]
    pub rate: Option<f64>,

    /// The number of client processes, which share one corpus
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub cores: usize,

    /// How many sequences each client sends concurrently [default: adapt to the service]
    #[arg(long, value_name = "N")]
    pub in_flight: Option<u32>,

    /// The seed of the random number generator
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,

    /// A shell command that restarts a service after it dies [default: wait for it to come back]
    #[arg(long, value_name = "COMMAND")]
    pub restart: Option<String>,

    /// The size of the learned mutator's model [default: that of the stored model, or small]
    #[arg(long, value_name = "SIZE")]
    pub model: Option<Preset>,

    /// The share of one core that trains the model; 0 uses a stored model without training it [default: 0.03]
    #[arg(long, value_name = "SHARE")]
    pub train_share: Option<f64>,

    /// Serve Prometheus metrics at this address
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics: Option<String>,
}

impl CampaignSettings {
    /// Returns how many sequences a client has in flight at the start.
    pub fn window(&self) -> Result<u32, Failure> {
        let window = self.in_flight.unwrap_or(DEFAULT_IN_FLIGHT);
        require(
            (1..=MAX_IN_FLIGHT).contains(&window),
            format!("--in-flight must be from 1 to {MAX_IN_FLIGHT}"),
        )?;
        Ok(window)
    }

    pub fn rate(&self) -> Result<Option<f64>, Failure> {
        require(self.rate.is_none_or(|rate| rate >= 0.01), "--rate must be at least 0.01")?;
        Ok(self.rate)
    }
}
