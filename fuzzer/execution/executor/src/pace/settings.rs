use std::time::Duration;

use super::health::HealthUrl;
use super::latency::LatencyRule;

/// The settings of the governor.
#[derive(Clone, Default)]
pub struct Pace {
    /// Whether the window adapts to the service. If not, it keeps the width that the set-up gives.
    pub adapts: bool,
    pub health: Option<HealthUrl>,
    pub max_latency: Option<Duration>,
    /// Whether a steep rise in latency engages the brake even without `max_latency`.
    pub brakes_on_latency_rise: bool,
}

impl Pace {
    pub(super) fn latency_rule(&self) -> LatencyRule {
        match self.max_latency {
            Some(limit) => LatencyRule::Limit(limit),
            None if self.brakes_on_latency_rise => LatencyRule::Baseline,
            None => LatencyRule::Off,
        }
    }
}
