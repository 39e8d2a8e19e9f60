//! Ends a campaign in which every request is withheld or excluded, since it would never use up its request budget.

use std::cell::Cell;
use std::time::Duration;

use spanfuzz_observation::Observation;

use crate::notices::Notices;
use crate::pace::Budget;

/// A run that sends nothing waits this long, so that the engine does not spin.
const IDLE_WAIT: Duration = Duration::from_millis(1);
const MAX_IDLE_RUNS: u32 = 5000;

#[derive(Default)]
pub struct IdleDetector {
    consecutive_idle_runs: Cell<u32>,
}

impl IdleDetector {
    pub async fn record(&self, run: &Observation, budget: &Budget, notices: &Notices) {
        if !run.exchanges.is_empty() {
            self.consecutive_idle_runs.set(0);
        } else if !run.cut_short {
            tokio::time::sleep(IDLE_WAIT).await;
            // A service that throttles us will take requests again later.
            if budget.holds.was_ever_throttled() {
                return;
            }
            self.consecutive_idle_runs.update(|runs| runs.saturating_add(1));
            if self.consecutive_idle_runs.get() == MAX_IDLE_RUNS {
                notices.push("every request is withheld or excluded, so the run ends");
                budget.stop();
            }
        }
    }
}
