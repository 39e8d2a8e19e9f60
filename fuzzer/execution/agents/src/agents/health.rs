//! Asks the agents what keeps them from attributing work to requests.
//!
//! An agent cannot tell work that our requests caused from a timer's. So work outside every span counts as lost only
//! if it goes on much faster while we send requests than while we are idle.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Agents;
use crate::frame::{self, Gap, GapKind};

/// An agent counts work outside spans for this long after it was asked.
const WATCH_TIME: Duration = Duration::from_secs(10);
/// Work that our last requests have queued gets this long to end.
const DRAIN_TIME: Duration = Duration::from_millis(200);
/// This is long enough to see a timer that fires every second.
const IDLE_TIME: Duration = Duration::from_millis(1200);
/// Lost work goes on at least this many times as fast during our requests.
const MIN_SPEED_UP: f64 = 4.0;

/// A gap in one service's coverage. Its text is the message for the user.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceGap {
    pub service: String,
    pub kind: GapKind,
    pub name: String,
    advice: String,
}

/// What the agents have reported since they were last asked.
#[derive(Default)]
pub struct Health {
    /// The counts are the sums over a service's replicas.
    counts: BTreeMap<ServiceGap, u64>,
    window: Duration,
}

/// Collects the Health frames that answer one question.
#[derive(Default)]
pub(super) struct HealthInbox {
    counts: BTreeMap<ServiceGap, u64>,
    asked_at: Option<Instant>,
}

impl HealthInbox {
    pub(super) fn add(&mut self, service: &str, gaps: Vec<Gap>) {
        for Gap { kind, name, count, advice } in gaps {
            if self.counts.len() < frame::MAX_GAPS * 16 {
                let sum = self
                    .counts
                    .entry(ServiceGap { service: service.into(), kind, name, advice })
                    .or_default();
                *sum = sum.saturating_add(count);
            }
        }
    }
}

impl Health {
    /// The gaps that hold whatever the traffic is: servers with no hook, and patches that do not fit.
    pub fn missing_hooks(&self) -> impl Iterator<Item = &ServiceGap> {
        self.counts.keys().filter(|gap| gap.kind != GapKind::LostWork)
    }

    fn stray_work(&self) -> impl Iterator<Item = &ServiceGap> {
        self.counts
            .iter()
            .filter(|(gap, count)| gap.kind == GapKind::LostWork && **count > 0)
            .map(|(gap, _)| gap)
    }

    /// Whether some work went on much faster in this window than in an idle one.
    fn exceeds(&self, idle: &Self, gap: &ServiceGap) -> bool {
        let idle_count = idle.counts.get(gap).copied().unwrap_or(0) as f64;
        let count = self.counts[gap] as f64;
        // One run of a timer that falls into a short window looks fast, so a short window counts as a longer one.
        count * idle.window.as_secs_f64()
            > MIN_SPEED_UP * idle_count * self.window.max(idle.window).as_secs_f64()
    }
}

impl Agents {
    /// Returns what has happened since the last call, and makes the agents watch for the next one.
    pub async fn health(&self) -> Health {
        self.broadcast(&frame::describe_health()).await;
        let now = Instant::now();
        let HealthInbox { counts, asked_at } =
            self.health.replace(HealthInbox { asked_at: Some(now), ..HealthInbox::default() });
        Health { counts, window: asked_at.map_or(Duration::ZERO, |then| WATCH_TIME.min(now - then)) }
    }

    /// Returns the work outside spans that our requests caused in the `busy` window. No request may be in flight.
    pub async fn lost_work(&self, busy: &Health) -> Vec<ServiceGap> {
        if busy.stray_work().next().is_none() {
            return Vec::new();
        }
        sleep(DRAIN_TIME).await;
        self.health().await;
        sleep(IDLE_TIME).await;
        let idle = self.health().await;
        busy.stray_work().filter(|gap| busy.exceeds(&idle, gap)).cloned().collect()
    }
}

impl fmt::Display for ServiceGap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [service, name, advice] = [&self.service, &self.name, &self.advice].map(|text| printable(text));
        match self.kind {
            GapKind::LostWork => {
                write!(out, "{service} runs code for our requests in `{name}`, where its coverage is lost")
            }
            GapKind::NoHook => write!(out, "{service} uses {name}, whose requests its agent does not see"),
            GapKind::FailedPatch => write!(out, "the agent of {service} could not hook into {name}"),
        }?;
        write!(out, "\n{advice}")
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(milliseconds: u64, count: u64) -> Health {
        let mut inbox = HealthInbox::default();
        inbox.add(
            "orders",
            vec![Gap { kind: GapKind::LostWork, name: "pool".into(), count, advice: String::new() }],
        );
        Health { counts: inbox.counts, window: Duration::from_millis(milliseconds) }
    }

    #[test]
    fn work_is_lost_only_if_it_slows_down_when_we_are_idle() {
        let is_lost = |busy: Health, idle| busy.stray_work().any(|gap| busy.exceeds(&idle, gap));
        assert!(is_lost(window(30, 5), window(1200, 0)));
        assert!(is_lost(window(3000, 9000), window(1200, 12)));
        assert!(!is_lost(window(3000, 30), window(1200, 12)));
        assert!(!is_lost(window(30, 1), window(1200, 1)));
        assert!(!is_lost(window(30, 0), window(1200, 0)));
    }
}
