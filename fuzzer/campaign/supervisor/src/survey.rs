//! Asks the agents now and then what they know of their programs. A JVM has more to tell as it loads classes.

use std::time::{Duration, Instant};

use spanfuzz_agents::Agents;
use spanfuzz_observation::{Described, SourceMap, Topics};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Edges in one message to the launcher.
const BATCH: usize = 10_000;

pub struct Survey {
    topics: Topics,
    due: Instant,
    pause: Duration,
    /// By edge ID, whether the launcher has been told where the edge is.
    told: Vec<bool>,
}

impl Survey {
    pub fn new(topics: Topics) -> Self {
        Self { topics, due: Instant::now(), pause: FIRST_PAUSE, told: Vec::new() }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    /// Returns what is new: for the mutators, and for the launcher's map of the source.
    pub async fn take(&mut self, agents: &Agents) -> (Described, Vec<SourceMap>) {
        let described = agents.describe(self.topics).await;
        (self.due, self.pause) = (Instant::now() + self.pause, LONGEST_PAUSE.min(self.pause * 2));
        if !self.topics.keys {
            return (described, Vec::new());
        }
        let edges = agents.edges().borrow();
        self.told.resize(edges.ids().count(), false);
        let keyed = edges.ids().filter_map(|id| Some((id, edges.key(id)?)));
        let new: Vec<_> =
            keyed.filter(|(id, _)| !std::mem::replace(&mut self.told[id.0 as usize], true)).collect();
        let maps = new.chunks(BATCH).map(|batch| {
            let mut map = SourceMap::default();
            for &(id, key) in batch {
                let (service, fingerprint) = edges.identity(id);
                let file = map
                    .0
                    .entry(edges.name(service).to_string())
                    .or_default()
                    .entry(key.file.clone())
                    .or_default();
                file.entry(key.function.clone()).or_default().insert(fingerprint, key.line);
            }
            map
        });
        (described, maps.collect())
    }
}
