//! The description of a campaign, and the registries of its replaceable parts.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_engine::{Policies, Strategy, Tasks};
use spanfuzz_executor::Setup;
use spanfuzz_executor::pace::Pace;
use spanfuzz_ir::Sequence;
use spanfuzz_mutate::mutator::MutatorRegistry;
use spanfuzz_openapi::Description;
use spanfuzz_oracle::Oracles;
use spanfuzz_protocols::Protocols;
use typed_builder::TypedBuilder;

use crate::error::Error;
use crate::node::mail::ClusterNode;

/// One registry for each trait that a program can implement. The default holds the built-in implementations.
#[derive(Clone, Default)]
pub struct Extensions {
    pub policies: Policies,
    pub tasks: Tasks,
    pub mutators: MutatorRegistry,
    pub oracles: Oracles,
    pub protocols: Protocols,
}

/// What to fuzz, and how. Only `setup` and `out` must be given to the builder.
///
/// ```no_run
/// # use spanfuzz_supervisor::Campaign;
/// # fn fuzz(setup: spanfuzz_executor::Setup, seeds: Vec<spanfuzz_ir::Sequence>) -> Result<(), spanfuzz_supervisor::Error> {
/// let campaign = Campaign::builder().setup(setup).out("out".into()).seeds(seeds).requests(Some(10_000)).build();
/// let ending = spanfuzz_supervisor::run(&campaign, &Default::default(), &mut |_event| {})?;
/// println!("{} findings", ending.findings.len());
/// # Ok(())
/// # }
/// ```
#[derive(TypedBuilder)]
#[builder(field_defaults(default))]
pub struct Campaign {
    #[builder(!default)]
    pub setup: Setup,
    /// The out folder. If it holds a campaign, that is resumed.
    #[builder(!default)]
    pub out: PathBuf,
    pub seeds: Vec<Sequence>,
    /// The first client explores these for further seeds.
    pub descriptions: Vec<Arc<Description>>,
    /// A folder whose files are imported as seeds while the campaign runs.
    pub watch: Option<PathBuf>,
    /// Set if this is one node of a cluster.
    pub cluster: Option<ClusterNode>,
    #[builder(default = 1)]
    pub clients: usize,
    pub time: Option<Duration>,
    pub requests: Option<u64>,
    /// Requests per second, over all clients.
    pub rate: Option<f64>,
    pub pace: Pace,
    /// Seeds the random numbers.
    pub seed: u64,
    /// A shell command that restarts a dead service.
    pub restart: Option<String>,
    pub strategy: Strategy,
    pub policies: Policies,
    pub tasks: Tasks,
    pub mutators: MutatorRegistry,
    pub oracles: Oracles,
}

impl Campaign {
    pub(crate) fn unknown_policy(&self) -> Error {
        let known: Vec<_> = self.policies.choices().map(|(name, _)| name).collect();
        Error::UnknownPolicy { name: self.strategy.policy.clone(), known: known.join(", ") }
    }

    pub(crate) fn has_seeds(&self) -> bool {
        !self.seeds.is_empty() || !self.descriptions.is_empty()
    }
}
