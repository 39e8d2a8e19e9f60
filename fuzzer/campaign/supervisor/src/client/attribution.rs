//! Tells the user where the agents lose coverage. Watching slows a service down, so a run watches only briefly.

use std::time::{Duration, Instant};

use spanfuzz_agents::{Agents, Health};

const WINDOW: Duration = Duration::from_secs(3);

#[derive(Default)]
pub enum AttributionCheck {
    #[default]
    NotStarted,
    Watching {
        since: Instant,
    },
    /// It has what the agents saw during our requests. The comparison must wait until the run is idle.
    Watched(Health),
}

impl AttributionCheck {
    /// Starts or ends the watch when that is due. Returns the notices for the user.
    pub async fn advance(&mut self, agents: &Agents) -> Vec<String> {
        match self {
            Self::NotStarted => {
                *self = Self::Watching { since: Instant::now() };
                agents.health().await.missing_hooks().map(ToString::to_string).collect()
            }
            Self::Watching { since } if since.elapsed() >= WINDOW => {
                *self = Self::Watched(agents.health().await);
                Vec::new()
            }
            Self::Watching { .. } | Self::Watched(_) => Vec::new(),
        }
    }

    /// Returns the notices about lost work. No request may be in flight.
    pub async fn finish(self, agents: &Agents) -> Vec<String> {
        let busy = match self {
            Self::NotStarted => return Vec::new(),
            Self::Watching { .. } => agents.health().await,
            Self::Watched(health) => health,
        };
        agents.lost_work(&busy).await.iter().map(ToString::to_string).collect()
    }
}
