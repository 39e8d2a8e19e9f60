//! Runs the user's reset command at intervals, while no client sends requests.

use std::cell::Cell;
use std::process::Stdio;
use std::time::Duration;

use spanfuzz_agents::Agents;
use spanfuzz_safety::Reset;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::notices::Notices;
use crate::pace::{Budget, POLL_INTERVAL, SendPermit};
use crate::targets::Targets;

/// How long a reset waits for the sequences in flight.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a reset waits for a service that the command has stopped.
const RESTART_TIMEOUT: Duration = Duration::from_secs(120);
/// After this time, the other clients continue even if the one that ran the command was killed.
const MAX_PAUSE: Duration = DRAIN_TIMEOUT.saturating_add(COMMAND_TIMEOUT).saturating_add(RESTART_TIMEOUT);

/// One client's part in the resets.
pub struct Resetter {
    reset: Option<Reset>,
    budget: &'static Budget,
    /// The epoch at the end of the last reset that this client has handled.
    epoch: Cell<u64>,
}

impl Resetter {
    pub fn new(reset: Option<Reset>, budget: &'static Budget) -> Self {
        Self { reset, budget, epoch: Cell::new(budget.resets.last_finished()) }
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.get()
    }

    pub fn has_begun_since(&self, epoch: u64) -> bool {
        self.budget.resets.epoch() != epoch
    }

    /// Waits until this client has handled every reset. Returns `None` if the campaign ends first.
    pub async fn permit(&self) -> Option<SendPermit> {
        loop {
            // The permit is taken before the check, so that a reset which begins in between waits for this run.
            let permit = self.budget.resets.permit();
            if !self.has_begun_since(self.epoch()) {
                return Some(permit);
            }
            drop(permit);
            if !self.is_campaign_running() {
                return None;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Runs a reset that is due, or waits for another client's. Returns `true` if there was one since the last call.
    pub async fn handle(&self, targets: &Targets, agents: &Agents, notices: &Notices) -> bool {
        let Some(reset) = &self.reset else { return false };
        let resets = &self.budget.resets;
        if self.is_campaign_running() && resets.try_begin(reset.every, MAX_PAUSE, self.budget.now()) {
            self.wait_until(DRAIN_TIMEOUT, async || resets.is_drained()).await;
            if !self.budget.is_stopped() {
                if let Err(why) = run_command(reset).await {
                    notices.push(format!("the reset command {why}; see {}", reset.log.display()));
                }
                self.wait_until(RESTART_TIMEOUT, async || targets.probe().await.is_ok()).await;
            }
            resets.finish(self.budget.now());
        }
        self.wait_until(MAX_PAUSE, async || resets.epoch().is_multiple_of(2)).await;

        let epoch = resets.epoch();
        if epoch == self.epoch() {
            return false;
        }
        // This gives the agents' links time to notice that the reset has closed them.
        sleep(POLL_INTERVAL).await;
        self.wait_until(RESTART_TIMEOUT, async || agents.lost().is_empty() && targets.probe().await.is_ok())
            .await;
        // A reset that is still running when the campaign ends is reported again by the next call.
        if epoch.is_multiple_of(2) {
            self.epoch.set(epoch);
        }
        true
    }

    fn is_campaign_running(&self) -> bool {
        !self.budget.is_stopped() && self.budget.left() > 0
    }

    async fn wait_until(&self, limit: Duration, condition: impl AsyncFn() -> bool) {
        let deadline = self.budget.now() + limit;
        while !condition().await && !self.budget.is_stopped() && self.budget.now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// The command gets its own process group, so that Ctrl-C does not leave it half done.
async fn run_command(reset: &Reset) -> Result<(), String> {
    let start = || {
        let log = spanfuzz_files::create_private(&reset.log)?;
        let mut shell = Command::new("sh");
        shell.args(["-c", &reset.command]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        shell.process_group(0).spawn()
    };
    let mut child = start().map_err(|error| format!("did not start: {error}"))?;
    match timeout(COMMAND_TIMEOUT, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("failed with {status}")),
        Ok(Err(error)) => Err(format!("could not be waited for: {error}")),
        Err(_) => {
            let _ = child.kill().await;
            Err(format!("was killed after {} minutes", COMMAND_TIMEOUT.as_secs() / 60))
        }
    }
}
