//! Asks the agents now and then what they know about their programs. A JVM has more to report as it loads classes.

use std::time::{Duration, Instant};

use spanfuzz_agents::Agents;
use spanfuzz_observation::{DescribeRequest, EdgeTable, ProgramInfo, SourceMap};

const FIRST_INTERVAL: Duration = Duration::from_secs(1);
const MAX_INTERVAL: Duration = Duration::from_secs(60);
const EDGES_PER_MESSAGE: usize = 10_000;

pub struct Survey {
    topics: DescribeRequest,
    due: Instant,
    interval: Duration,
    /// By edge ID, whether the launcher has been told where in the source the edge is.
    is_reported: Vec<bool>,
}

impl Survey {
    pub fn new(topics: DescribeRequest) -> Self {
        Self { topics, due: Instant::now(), interval: FIRST_INTERVAL, is_reported: Vec::new() }
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    pub async fn ask(&mut self, agents: &Agents) -> ProgramInfo {
        let described = agents.describe(self.topics).await;
        self.due = Instant::now() + self.interval;
        self.interval = MAX_INTERVAL.min(self.interval * 2);
        described
    }

    /// The source locations that the launcher does not have yet, in pieces that fit a message.
    pub fn new_sources(&mut self, edges: &EdgeTable) -> Vec<SourceMap> {
        if !self.topics.keys {
            return Vec::new();
        }
        self.is_reported.resize(edges.ids().count(), false);
        let unreported = edges.ids().filter(|id| !self.is_reported[id.0 as usize]);
        let new: Vec<_> = unreported.filter_map(|id| Some((id, edges.key(id)?))).collect();
        let mut maps = Vec::new();
        for batch in new.chunks(EDGES_PER_MESSAGE) {
            let mut map = SourceMap::default();
            for &(id, key) in batch {
                self.is_reported[id.0 as usize] = true;
                let (service, fingerprint) = edges.identity(id);
                let files = map.0.entry(edges.name(service).to_string()).or_default();
                let functions = files.entry(key.file.clone()).or_default();
                functions.entry(key.function.clone()).or_default().insert(fingerprint, key.line);
            }
            maps.push(map);
        }
        maps
    }
}
