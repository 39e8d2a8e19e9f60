//! Counts coverage from outside the tool: the edges in the agents' totals, whoever sent the requests.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use spanfuzz_agents::Agents;
use spanfuzz_observation::{EdgeId, Topics};

use super::Failed;

/// Times are then right to 100 ms, or to 1%.
pub fn interval(elapsed: Duration) -> Duration {
    (elapsed / 100).max(Duration::from_millis(100))
}

pub struct Meter {
    agents: Rc<Agents>,
    /// An edge is known by its key, so it counts once over restarts and replicas.
    reached: BTreeSet<EdgeId>,
}

impl Meter {
    pub fn new(agents: Rc<Agents>) -> Self {
        Self { agents, reached: BTreeSet::new() }
    }

    /// Whether there are new edges.
    pub async fn sample(&mut self) -> bool {
        let before = self.edges();
        self.reached.extend(self.agents.describe(Topics { total: true, ..Topics::default() }).await.total);
        self.edges() > before
    }

    pub fn edges(&self) -> usize {
        self.reached.len()
    }

    pub fn builds(&self) -> BTreeMap<String, String> {
        self.agents.peers().into_iter().map(|peer| (peer.service, peer.build)).collect()
    }

    /// A link that is down leaves the count short, unless its service has died and so runs nothing.
    pub fn check(&self, services_died: bool) -> Result<(), Failed> {
        match self.agents.lost().first() {
            Some(service) if !services_died => Err(format!("the agent of {service} was lost").into()),
            _ => Ok(()),
        }
    }

    /// A sorted line for each edge, for `comm` and `diff`.
    pub fn listing(&self) -> String {
        let table = self.agents.edges().borrow();
        let lines = self.reached.iter().filter_map(|&edge| {
            let (service, key) = (table.name(table.identity(edge).0), table.key(edge)?);
            Some(format!(
                "{service}\t{}:{}:{}\t{}\t{}\n",
                key.file, key.line, key.column, key.function, key.ordinal
            ))
        });
        lines.collect::<BTreeSet<_>>().into_iter().collect()
    }
}
