//! The settings that an executor is built from.

use std::time::Duration;

use spanfuzz_protocols::{Protocols, Target};

use crate::exclude::Exclusions;

/// How to reach the system under test, and what may be done to it.
#[derive(Clone)]
pub struct Setup {
    /// The HTTP target, or the first target if none is HTTP.
    pub target: Target,
    /// At most one target for each other protocol.
    pub other_targets: Vec<Target>,
    /// The registry that the targets' URLs were parsed with.
    pub protocols: Protocols,
    pub agents: spanfuzz_agents::Settings,
    pub session: spanfuzz_session::Config,
    pub exclusions: Exclusions,
    pub safety: spanfuzz_safety::Safety,
    /// How many sequences may be in flight at once, unless a governor adapts that number.
    pub window: u32,
    /// How long a request may take.
    pub timeout: Duration,
    /// Whether every request asks the agents to report payloads.
    pub payloads: bool,
    /// Whether runs may reuse objects that earlier runs have created.
    pub pools: bool,
    /// Whether coverage counts blocks only, without the edges that have no block of their own.
    pub blocks: bool,
}

impl Setup {
    /// A black-box set-up for one target, with the built-in protocols and no credentials.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            other_targets: Vec::new(),
            protocols: Protocols::default(),
            agents: spanfuzz_agents::Settings::default(),
            session: spanfuzz_session::Config::default(),
            exclusions: Exclusions::default(),
            safety: spanfuzz_safety::Safety::default(),
            window: 32,
            timeout: Duration::from_secs(5),
            payloads: false,
            pools: true,
            blocks: false,
        }
    }

    /// Whether the user has ruled out every request of an operation.
    pub fn never_sends(&self, operation: &str) -> bool {
        self.exclusions.forbids_operation(operation) || self.safety.forbids(operation)
    }

    /// The first target's host, port and base path, by which an object log tells where its objects are.
    pub fn object_location(&self) -> String {
        format!("{}/{}", self.target.authority(), self.target.url().path().trim_matches('/'))
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        [&self.target].into_iter().chain(&self.other_targets)
    }
}
