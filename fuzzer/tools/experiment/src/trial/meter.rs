//! Measures coverage independently of the tool, from the agents' totals of the edges that any request has run.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use spanfuzz_agents::Agents;
use spanfuzz_observation::{DescribeRequest, EdgeId};

use crate::error::TrialError;

/// Returns the time until the next sample, so that times are accurate to 100 ms or 1%.
pub fn interval(elapsed: Duration) -> Duration {
    (elapsed / 100).max(Duration::from_millis(100))
}

pub struct Meter {
    agents: Rc<Agents>,
    /// An edge is identified by its key, so it counts once across restarts and replicas.
    reached: BTreeSet<EdgeId>,
}

impl Meter {
    pub fn new(agents: Rc<Agents>) -> Self {
        Self { agents, reached: BTreeSet::new() }
    }

    /// Reads the agents' totals, and returns whether they had new edges.
    pub async fn sample(&mut self) -> bool {
        let before = self.edges();
        self.reached.extend(
            self.agents.describe(DescribeRequest { total: true, ..DescribeRequest::default() }).await.total,
        );
        self.edges() > before
    }

    pub fn edges(&self) -> usize {
        self.reached.len()
    }

    pub fn builds(&self) -> BTreeMap<String, String> {
        self.agents.peers().into_iter().map(|peer| (peer.service, peer.build)).collect()
    }

    /// Fails if an agent is disconnected, since the count is then too low. That is not so if its service has died.
    pub fn check(&self, services_died: bool) -> Result<(), TrialError> {
        match self.agents.lost().first() {
            Some(service) if !services_died => Err(format!("the agent of {service} was lost").into()),
            _ => Ok(()),
        }
    }

    /// Lists the edges as sorted lines, which `comm` and `diff` can compare.
    pub fn listing(&self) -> String {
        let table = self.agents.edges().borrow();
        let lines = self.reached.iter().filter_map(|&edge| {
            let service = table.name(table.identity(edge).0);
            let key = table.key(edge)?;
            Some(format!(
                "{service}\t{}:{}:{}\t{}\t{}\n",
                key.file, key.line, key.column, key.function, key.ordinal
            ))
        });
        lines.collect::<BTreeSet<_>>().into_iter().collect()
    }
}
