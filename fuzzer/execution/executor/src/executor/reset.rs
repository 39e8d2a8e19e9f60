//! Runs the user's reset command at intervals, while no client sends.

use std::fs::File;
use std::process::Stdio;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use spanfuzz_safety::Reset;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use super::Executor;
use crate::budget::{NAP, Time};

/// How long the command may take. Clients also go on by then if the one that ran it was killed.
const MAX_RESET: Duration = Duration::from_secs(600);

/// How long sequences in flight are waited for, and a service that the command has stopped.
const MAX_DRAIN: Duration = Duration::from_secs(10);
const MAX_RETURN: Duration = Duration::from_secs(120);

const LONGEST_PAUSE: Duration = MAX_DRAIN.saturating_add(MAX_RESET).saturating_add(MAX_RETURN);

/// What all clients see of the resets.
#[derive(Default)]
pub(crate) struct Resets {
    /// Counts their beginnings and their ends, so it is odd during one.
    epoch: AtomicU64,
    /// When the last one began or ended.
    since: Time,
    sending: AtomicU32,
}

impl Resets {
    /// Whether a reset is due, and is now the caller's to run.
    fn claim(&self, every: Duration, now: Duration) -> bool {
        let epoch = self.epoch.load(SeqCst);
        let (wait, next) =
            if epoch.is_multiple_of(2) { (every, epoch + 1) } else { (LONGEST_PAUSE, epoch + 2) };
        if now.saturating_sub(self.since.get()) < wait {
            return false;
        }
        // First, so that nobody takes the new one for overdue.
        self.since.replace(now);
        self.epoch.compare_exchange(epoch, next, SeqCst, SeqCst).is_ok()
    }

    pub(super) fn last_finished(&self) -> u64 {
        self.epoch.load(SeqCst) & !1
    }
}

/// While one lives, a reset waits.
pub(super) struct Sending(&'static Resets);

impl Drop for Sending {
    fn drop(&mut self) {
        self.0.sending.fetch_sub(1, SeqCst);
    }
}

impl Executor {
    /// Runs a reset that is due, or waits for another client's. Returns whether there has been one since the last
    /// call: then a service that went away did not die of a request.
    pub async fn mind_the_reset(&self) -> bool {
        let (Some(reset), resets) = (&self.safety.reset, &self.budget.resets) else { return false };
        if self.is_going() && resets.claim(reset.every, self.budget.now()) {
            self.perform(reset).await;
            resets.since.replace(self.budget.now());
            resets.epoch.fetch_add(1, SeqCst);
        }
        let is_over = async || resets.epoch.load(SeqCst).is_multiple_of(2);
        self.wait_until(LONGEST_PAUSE, is_over).await;

        let epoch = resets.epoch.load(SeqCst);
        if epoch == self.reset_epoch.get() {
            return false;
        }
        // Lets a link that the reset has closed be seen as lost.
        sleep(NAP).await;
        self.wait_until(MAX_RETURN, async || self.agents.lost().is_empty() && self.knock().await.is_ok())
            .await;
        self.pool.clear();
        self.keeper().inspect(|keeper| keeper.forget_numbered());
        self.take_suspects();
        // A reset that has outlasted the run goes on counting as one.
        if epoch.is_multiple_of(2) {
            self.reset_epoch.set(epoch);
        }
        true
    }

    async fn perform(&self, reset: &Reset) {
        self.wait_until(MAX_DRAIN, async || self.budget.resets.sending.load(SeqCst) == 0).await;
        if self.budget.is_stopped() {
            return;
        }
        if let Err(why) = run(reset).await {
            let trouble = format!("the reset command {why}; see {}", reset.log.display());
            self.trouble.borrow_mut().push(trouble);
        }
        self.wait_until(MAX_RETURN, async || self.knock().await.is_ok()).await;
    }

    /// Waits until this client has got over every reset. Nothing if the run ends first.
    pub(super) async fn between_resets(&self) -> Option<Sending> {
        let resets = &self.budget.resets;
        loop {
            resets.sending.fetch_add(1, SeqCst);
            let sending = Sending(resets);
            if !self.is_past_a_reset(self.reset_epoch.get()) {
                return Some(sending);
            }
            drop(sending);
            self.is_going().then_some(())?;
            sleep(NAP).await;
        }
    }

    /// Whether a reset has begun since this epoch.
    pub(super) fn is_past_a_reset(&self, epoch: u64) -> bool {
        self.budget.resets.epoch.load(SeqCst) != epoch
    }

    fn is_going(&self) -> bool {
        !self.budget.is_stopped() && self.budget.left() > 0
    }

    async fn wait_until(&self, limit: Duration, holds: impl AsyncFn() -> bool) {
        let until = self.budget.now() + limit;
        while !holds().await && !self.budget.is_stopped() && self.budget.now() < until {
            sleep(NAP).await;
        }
    }
}

/// In a group of its own, it is not left half done by Ctrl-C.
async fn run(reset: &Reset) -> Result<(), String> {
    let start = || {
        let (log, mut shell) = (File::create(&reset.log)?, Command::new("sh"));
        shell.args(["-c", &reset.command]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        shell.process_group(0).spawn()
    };
    let mut child = start().map_err(|error| format!("did not start: {error}"))?;
    match timeout(MAX_RESET, child.wait()).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("failed with {status}")),
        Ok(Err(error)) => Err(format!("was lost: {error}")),
        Err(_) => {
            let _ = child.kill().await;
            Err(format!("was ended after {} minutes", MAX_RESET.as_secs() / 60))
        }
    }
}
