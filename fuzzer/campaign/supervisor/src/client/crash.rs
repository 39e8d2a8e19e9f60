//! Crash triage: when a service dies, waits for it or restarts it, and finds which sequence in flight killed it.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use spanfuzz_engine::Crash;
use spanfuzz_executor::{Error, ExecOptions, Executor};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::{Builds, Observation};
use spanfuzz_oracle::Fault;
use tokio::time::{Instant, sleep};

use super::process::ClientProcess;

/// How many seeds are sent to check that a service is healthy again.
pub const CANARIES: usize = 4;

/// How long a service may be unreachable. With a restart command, it gets twice as long.
pub const OUTAGE_TIMEOUT: Duration = Duration::from_secs(30);

/// Within this time, an agent whose connection merely dropped has reconnected, and the runs in flight have ended.
const SETTLE_TIME: Duration = Duration::from_millis(300);

/// A process closes its sockets one by one as it ends, so a crash may be noticed shortly after the run that caused it.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// An agent listens before its service does. The seeds may keep failing for this long after it connects.
const WARM_UP_TIMEOUT: Duration = Duration::from_secs(15);

const RESTART_LOG: &str = "restart.log";

pub struct CrashTriage<'a> {
    pub process: &'a ClientProcess<'a>,
    pub executor: &'a Executor,
    /// The builds that were running before the outage.
    pub builds: &'a Builds,
    /// Sequences that succeed on a healthy target.
    pub canaries: Vec<Sequence>,
}

/// Returns whether any service now runs different builds than it did `before`.
pub fn is_redeployed(executor: &Executor, before: &Builds) -> bool {
    executor.agents().builds().iter().any(|(service, builds)| before.get(service) != Some(builds))
}

impl CrashTriage<'_> {
    /// Returns the crash, if a sequence caused it, and an error if the campaign cannot go on.
    pub async fn run(&self) -> (Option<Crash>, Result<(), Error>) {
        let (shared, client) = (self.process.shared, self.process.id.index);
        let _pause = self.executor.window().pause();
        // One client replays at a time. Otherwise each would blame its own sequences for the others' crashes.
        shared.begin_triage(client);
        sleep(SETTLE_TIME).await;
        let suspects = self.executor.take_suspects();
        while !shared.try_lock_triage(client) && !shared.is_stopped() {
            sleep(POLL_INTERVAL).await;
        }
        let outcome = self.find_cause(suspects).await;
        shared.end_triage(client);
        while shared.is_any_client_in_triage() && !shared.is_stopped() {
            sleep(POLL_INTERVAL).await;
        }
        self.executor.take_suspects();
        outcome
    }

    async fn find_cause(
        &self,
        suspects: Vec<(Sequence, Option<Observation>)>,
    ) -> (Option<Crash>, Result<(), Error>) {
        if let Err(error) = self.recover().await {
            let first = suspects.into_iter().next();
            let likeliest = first.and_then(|(sequence, run)| self.blame(sequence, run?, false));
            return (likeliest, Err(error));
        }
        for (sequence, _) in suspects {
            let Some(crash) = self.try_to_crash(sequence).await else { continue };
            if let Err(error) = self.recover().await {
                return (Some(crash), Err(error));
            }
            // Each attempt may cost a restart, so only one shorter form is tried: the last step and its dependencies.
            let short = crash.sequence.slice(crash.sequence.steps.len() - 1);
            let mut again = if short == crash.sequence { None } else { self.try_to_crash(short).await };
            // A single crash may be a coincidence, such as a rolling restart or a flaky connection.
            if again.is_none() {
                again = self.try_to_crash(crash.sequence.clone()).await;
            }
            if again.is_none() && (self.process.shared.is_stopped() || self.process.shared.budget.left() == 0)
            {
                again = Some(crash);
            }
            let recovered = self.recover().await;
            if again.is_some() || recovered.is_err() {
                return (if is_redeployed(self.executor, self.builds) { None } else { again }, recovered);
            }
        }
        (None, Ok(()))
    }

    /// Sends a sequence in isolation, and returns the crash if it kills a service.
    async fn try_to_crash(&self, sequence: Sequence) -> Option<Crash> {
        // A service that comes back with another build was stopped on purpose.
        if self.process.shared.is_stopped() || is_redeployed(self.executor, self.builds) {
            return None;
        }
        let losses = self.executor.agents().losses();
        let run = self.send(&sequence).await;
        sleep(POLL_INTERVAL).await;
        let has_died =
            self.executor.agents().losses() != losses || self.executor.probe_targets().await.is_err();
        if has_died { self.blame(sequence, run, true) } else { None }
    }

    async fn send(&self, sequence: &Sequence) -> Observation {
        self.executor.run(self.executor.window().extra_slot(), sequence, ExecOptions::ISOLATED).await
    }

    /// Blames the first step whose trace has a panic, or else the first step that failed.
    fn blame(&self, mut sequence: Sequence, run: Observation, is_reproduced: bool) -> Option<Crash> {
        let panicked = run
            .exchanges
            .iter()
            .find(|exchange| exchange.trace.spans.iter().any(|span| !span.panics.is_empty()));
        let failed = panicked.or(run.exchanges.iter().find(|exchange| !was_handled(exchange.status())));
        let last = if is_reproduced { failed.or(run.exchanges.last()) } else { failed }?;
        let lost = self.executor.agents().last_lost();
        let service = if lost.is_empty() { None } else { Some(&*lost) };
        let fault = Fault::death(service, last, &self.executor.agents().edges().borrow());
        sequence.steps.truncate(sequence.steps.iter().position(|step| step.id == last.step.id)? + 1);
        Some(Crash { fault, sequence, run, is_reproduced })
    }

    async fn is_up(&self) -> bool {
        self.executor.agents().lost().is_empty() && self.executor.probe_targets().await.is_ok()
    }

    /// Waits until the target and its agents are reachable, and runs the restart command if there is one. An agent
    /// that stays unreachable only costs its coverage, as long as the target and one other agent are up.
    pub async fn recover(&self) -> Result<(), Error> {
        if self.is_up().await {
            return Ok(());
        }
        let restart = &self.process.campaign.restart;
        let timeout = OUTAGE_TIMEOUT * if restart.is_some() { 2 } else { 1 };
        let what = match self.executor.probe_targets().await {
            Ok(()) => self.executor.agents().lost().join(", "),
            Err(_) => "the target".into(),
        };
        let remedy = if restart.is_some() { "restarting it, and " } else { "" };
        self.process.notify(format!(
            "{what} is unreachable; {remedy}waiting for up to {} seconds",
            timeout.as_secs()
        ));
        if let Some(command) = restart
            && let Err(error) = self.restart(command)
        {
            self.process.notify(format!("cannot run the restart command: {error}"));
        }
        let deadline = Instant::now() + timeout;
        while !self.is_up().await {
            if Instant::now() >= deadline || self.process.shared.is_stopped() {
                self.executor.agents().give_up();
                // If the run is stopped during a restart that it started, the target does not count as lost.
                let is_restarting = restart.is_some() && Instant::now() < deadline;
                return if is_restarting { Ok(()) } else { self.executor.check_reachable().await };
            }
            self.reap();
            sleep(POLL_INTERVAL).await;
        }
        self.warm_up().await;
        self.process.notify(format!("{what} is back"));
        Ok(())
    }

    async fn warm_up(&self) {
        let deadline = Instant::now() + WARM_UP_TIMEOUT;
        let is_healthy = |run: Observation| {
            run.exchanges.iter().all(|exchange| was_handled(exchange.status()) && exchange.status() != 401)
        };
        for canary in &self.canaries {
            while !is_healthy(self.send(canary).await)
                && Instant::now() < deadline
                && !self.process.shared.is_stopped()
            {
                sleep(SETTLE_TIME).await;
            }
        }
    }

    /// The command may be the service itself, so spanfuzz does not wait for it, and it outlives the run.
    fn restart(&self, command: &str) -> std::io::Result<()> {
        let log = File::create(self.process.campaign.out.join(RESTART_LOG))?;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", command])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        // SAFETY: between fork and exec this makes one system call, which touches no memory.
        unsafe {
            // The service must not inherit LLMP's sockets or the lock on the out folder.
            shell.pre_exec(|| {
                libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
                Ok(())
            })
        };
        self.process.restarts.borrow_mut().push(shell.spawn()?);
        Ok(())
    }

    fn reap(&self) {
        let mut restarts = self.process.restarts.borrow_mut();
        let newest = restarts.last().map(Child::id);
        let log = self.process.campaign.out.join(RESTART_LOG);
        restarts.retain_mut(|child| match child.try_wait() {
            Ok(Some(status)) if status.code().is_some_and(|code| code != 0) && Some(child.id()) == newest => {
                self.process
                    .notify(format!("the restart command ended with {status}; see {}", log.display()));
                false
            }
            ended => matches!(ended, Ok(None)),
        });
    }
}
