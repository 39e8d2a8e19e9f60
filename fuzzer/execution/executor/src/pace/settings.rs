use std::time::Duration;

use super::health::Health;
use super::latency::LatencyRule;

/// The settings of the governor.
#[derive(Clone, Default)]
pub struct Pace {
    /// Whether the window adapts to the service. If not, it keeps the width that the set-up gives.
    pub adapts: bool,
    pub health: Option<Health>,
    pub max_latency: Option<Duration>,
    /// Whether a steep rise in latency engages the brake even without `max_latency`.
    // RENAME: brakes_on_latency_rise
    pub is_careful: bool,
}

impl Pace {
    pub(super) fn latency_rule(&self) -> LatencyRule {
        match self.max_latency {
            Some(limit) => LatencyRule::Limit(limit),
            None if self.is_careful => LatencyRule::Baseline,
            None => LatencyRule::Off,
        }
    }
}
