//! A campaign: clients that fuzz, and a launcher that keeps what they find.
//!
//! - `launch` forks the clients, brokers between them, and alone writes the out folder.
//! - `client` is one of them. Its `pipeline` keeps a window of sequences in flight.
//! - `task` holds what takes several runs: priming a seed, triage, pilot, sonar, smash, confirming a fault.
//! - `outage` is what a client does when a service dies.
//! - `term`, `era` and `retrial` are what follows when it comes back as a new build.
//! - `fleet` is what the boxes of a campaign of many say to each other.
//! - `wiring` holds our parts in LibAFL's roles.

mod client;
mod distil;
mod era;
mod fleet;
mod launch;
mod model_sync;
mod note;
mod outage;
mod pipeline;
mod refresh;
mod retrial;
mod strategy;
mod survey;
mod task;
mod term;
mod verdict;
mod wiring;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_executor::Setup;
use spanfuzz_executor::pace::Pace;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Finding, Summary};
use spanfuzz_openapi::Description;
use spanfuzz_oracle::Oracles;

pub use distil::distil;
pub use fleet::Fleet;
pub use launch::{MAX_CLIENTS, gather, has_corpus, run, whole_summary};
pub use strategy::{Cost, Coverage, Mutation, Part, Policy, Strategy};
pub use verdict::{Replayer, Verdict};

/// One run of a campaign.
pub struct Plan {
    pub setup: Setup,
    pub seeds: Vec<Sequence>,
    /// The first client explores these for further seeds.
    pub descriptions: Vec<Arc<Description>>,
    /// A folder whose files are taken in as seeds while the run goes on.
    pub watch: Option<PathBuf>,
    pub out: PathBuf,
    /// The other boxes, if there are any.
    pub fleet: Option<Fleet>,
    pub clients: usize,
    pub time: Option<Duration>,
    pub requests: Option<u64>,
    /// Requests a second, over all clients.
    pub rate: Option<f64>,
    pub pace: Pace,
    /// An address at which the caller is to serve metrics.
    pub metrics: Option<String>,
    pub seed: u64,
    pub oracles: Oracles,
    /// A shell command that brings a dead service back.
    pub restart: Option<String>,
    pub strategy: Strategy,
}

impl Plan {
    fn has_seeds(&self) -> bool {
        !self.seeds.is_empty() || !self.descriptions.is_empty()
    }
}

/// What happens in a run, as it happens.
pub enum Event<'a> {
    /// Every seed has been sent unmutated.
    Seeded(&'a Summary),
    /// A few times a second.
    Status(&'a Summary),
    Found(&'a Finding, &'a Path),
    Notice(&'a str),
}

/// How a run ended. The out folder is whole in any case.
pub struct Ending {
    pub summary: Summary,
    pub findings: Vec<Finding>,
    /// What ended it before its time.
    pub error: Option<Error>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connect(#[from] spanfuzz_executor::Error),
    #[error(transparent)]
    Out(#[from] spanfuzz_store::Error),
    #[error(transparent)]
    Learn(#[from] spanfuzz_learn::Error),
    #[error(
        "there is nothing to fuzz\nGive --seeds with recorded traffic or an API description, or the --out of a campaign to resume."
    )]
    NoSeeds,
    #[error(
        "no seed could be sent\n\
         Each was excluded, withheld or left out by a rule, or got no answer in time. --dry-run shows which."
    )]
    NothingSent,
    #[error(
        "the seeds reached no instrumented code\n\
         The agents answer, but report no edge. `spanfuzz doctor`, with the same flags, says why."
    )]
    NoCoverage,
    #[error(transparent)]
    Broker(#[from] spanfuzz_cluster::Error),
    #[error("the broker at {broker} has no campaign {campaign}\nGive the --campaign of a run.")]
    NoCampaign { broker: String, campaign: String },
    /// An error of a client's, which reaches the launcher as text.
    #[error("{message}")]
    Client { message: String, unreachable: bool },
    #[error("the engine failed: {0}")]
    LibAfl(#[from] libafl::Error),
    #[error("the engine failed: {0}")]
    System(#[from] std::io::Error),
}

impl Error {
    /// Whether the fault lies with the target or its agents.
    pub fn is_unreachable(&self) -> bool {
        match self {
            Self::Connect(error) => error.is_unreachable(),
            Self::Broker(error) => error.is_unreachable(),
            Self::Client { unreachable, .. } => *unreachable,
            Self::NoCoverage => true,
            _ => false,
        }
    }
}
