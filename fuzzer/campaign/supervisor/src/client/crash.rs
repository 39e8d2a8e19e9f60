//! Crash triage: when a service dies, waits for it or restarts it, and finds which sequence in flight killed it.
//!
//! A death takes evidence that a process has ended: its port or its agent's port refuses a connection. A link that is
//! merely cut, or a process that is frozen, is only waited for.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use spanfuzz_engine::Crash;
use spanfuzz_executor::{Error, ExecOptions, Executor};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::{Builds, Observation};
use spanfuzz_oracle::Fault;
use tokio::time::{Instant, sleep, timeout};

use super::process::ClientProcess;

/// How many seeds are sent to check that a service is healthy again.
pub const CANARIES: usize = 4;

/// How long a service may be unreachable. With a restart command, it gets twice as long.
pub const OUTAGE_TIMEOUT: Duration = Duration::from_secs(30);

/// How much longer a process is waited for while it does not respond, but has not ended.
const FREEZE_TIMEOUT: Duration = Duration::from_secs(90);

/// A connection that fails within this time was refused. A frozen process lets it time out.
const REFUSAL_TIME: Duration = Duration::from_secs(1);

/// Before a suspect is sent again, the services must stay up without it for between one and two times this long. The
/// second time applies once a service has failed that test.
const CONTROL_TIME: Duration = Duration::from_millis(300);
const LONG_CONTROL_TIME: Duration = Duration::from_secs(3);

/// This many of the likeliest suspects are sent one by one. The others are first sent this many at a time.
const BATCH_SIZE: usize = 32;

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
    /// Returns the crash, if a sequence caused it, and an error if the campaign cannot go on. `deaths` is how many the
    /// agents had counted before the outage.
    pub async fn run(&self, deaths: u64) -> (Option<Crash>, Result<(), Error>) {
        let (shared, client) = (self.process.shared, self.process.id.index);
        let _pause = self.executor.window().pause();
        // One client replays at a time. Otherwise each would blame its own sequences for the others' crashes.
        shared.begin_triage(client);
        // The others may look only after the service has been restarted, so the evidence is shared.
        shared.has_death.fetch_or(self.has_died(deaths).await, Relaxed);
        sleep(SETTLE_TIME).await;
        let suspects = self.executor.take_suspects();
        while !shared.try_lock_triage(client) && !shared.is_over() {
            sleep(POLL_INTERVAL).await;
        }
        let outcome = if shared.has_death.load(Relaxed) || self.dies_before_it_responds(deaths).await {
            shared.has_death.store(true, Relaxed);
            self.find_cause(suspects).await
        } else {
            (None, self.recover().await)
        };
        shared.end_triage(client);
        while shared.is_any_client_in_triage() && !shared.is_over() {
            sleep(POLL_INTERVAL).await;
        }
        shared.has_death.store(false, Relaxed);
        self.executor.take_suspects();
        outcome
    }

    /// Whether a process has ended since the agents had counted this many `deaths`.
    async fn has_died(&self, deaths: u64) -> bool {
        let is_refused = matches!(timeout(REFUSAL_TIME, self.executor.probe_targets()).await, Ok(Err(_)));
        is_refused || self.executor.agents().deaths() != deaths
    }

    /// Waits for a system that does not respond at all, as when it is frozen. The restart command ends that wait sooner.
    async fn dies_before_it_responds(&self, deaths: u64) -> bool {
        let limit = if self.process.campaign.restart.is_some() { OUTAGE_TIMEOUT } else { FREEZE_TIMEOUT };
        let deadline = Instant::now() + limit;
        while !self.has_died(deaths).await {
            let responds = matches!(timeout(REFUSAL_TIME, self.executor.check_reachable()).await, Ok(Ok(())));
            if responds || Instant::now() >= deadline || self.process.shared.is_over() {
                return false;
            }
            self.process
                .notify("the service does not respond, though it has not ended; waiting for it".into());
            sleep(SETTLE_TIME).await;
        }
        true
    }

    async fn find_cause(
        &self,
        suspects: Vec<(Sequence, Option<Observation>)>,
    ) -> (Option<Crash>, Result<(), Error>) {
        let recovered = self.recover().await;
        if recovered.is_err()
            || self.executor.agents().down_for(Duration::ZERO).contains(&self.executor.agents().last_dead())
        {
            let first = suspects.into_iter().next();
            return (first.and_then(|(sequence, run)| self.blame(sequence, run?, false)), recovered);
        }
        let suspects: Vec<Sequence> = suspects.into_iter().map(|(sequence, _)| sequence).collect();
        for (number, batch) in suspects.chunks(BATCH_SIZE).enumerate() {
            if number > 0 {
                if self.send_and_watch(batch).await.is_none() {
                    continue;
                }
                if let Err(error) = self.recover().await {
                    return (None, Err(error));
                }
            }
            for sequence in batch {
                if let Some(crash) = self.try_to_crash(sequence.clone()).await
                    && let Some(outcome) = self.confirm(crash).await
                {
                    return outcome;
                }
            }
        }
        (None, Ok(()))
    }

    /// A single crash may be a coincidence, such as a rolling restart. So the services must stay up without the
    /// sequence, and then die of it again. Returns `None` if the search for the cause should go on.
    async fn confirm(&self, crash: Crash) -> Option<(Option<Crash>, Result<(), Error>)> {
        let shared = self.process.shared;
        // Each attempt may cost a restart, so only one shorter form is tried: the last step and its dependencies.
        let mut forms = vec![crash.sequence.slice(crash.sequence.steps.len() - 1), crash.sequence.clone()];
        forms.dedup();
        let unconfirmed = Crash { is_reproduced: false, ..crash };
        if let Err(error) = self.recover().await {
            return Some((Some(unconfirmed), Err(error)));
        }
        if !self.stays_up().await {
            shared.dies_by_itself.store(true, Relaxed);
            self.process
                .notify("a service keeps going down whatever is sent, so no request is blamed".into());
            return Some((None, self.recover().await));
        }
        for form in forms {
            if let Some(again) = self.try_to_crash(form).await {
                let recovered = self.recover().await;
                return Some((
                    if is_redeployed(self.executor, self.builds) { None } else { Some(again) },
                    recovered,
                ));
            }
        }
        let was_cut_short = shared.is_over() || shared.budget.left() == 0;
        let is_suspicious =
            !shared.dies_by_itself.load(Relaxed) && !is_redeployed(self.executor, self.builds);
        (was_cut_short && is_suspicious).then_some((Some(unconfirmed), Ok(())))
    }

    /// The control of a crash. Its length is random, so that it cannot fall into step with a periodic restart.
    async fn stays_up(&self) -> bool {
        let shared = self.process.shared;
        let least = if shared.dies_by_itself.load(Relaxed) { LONG_CONTROL_TIME } else { CONTROL_TIME };
        let deadline = Instant::now() + least.mul_f64(1.0 + fastrand::f64());
        let deaths = self.executor.agents().deaths();
        if let Some(canary) = self.canaries.first() {
            self.send(canary).await;
        }
        while Instant::now() < deadline && !shared.is_over() {
            sleep(POLL_INTERVAL).await;
            if self.has_died(deaths).await {
                return false;
            }
        }
        true
    }

    /// Sends a sequence in isolation, and returns the crash if it kills a service.
    async fn try_to_crash(&self, sequence: Sequence) -> Option<Crash> {
        let run = self.send_and_watch(std::slice::from_ref(&sequence)).await?.pop()?;
        self.blame(sequence, run, true)
    }

    /// Sends these sequences at once, and returns their runs if a service dies.
    async fn send_and_watch(&self, sequences: &[Sequence]) -> Option<Vec<Observation>> {
        // A service that comes back with another build was stopped on purpose.
        if self.process.shared.is_over() || is_redeployed(self.executor, self.builds) {
            return None;
        }
        let agents = self.executor.agents();
        let deaths = agents.deaths();
        let runs = join_all(sequences.iter().map(|sequence| self.send(sequence))).await;
        sleep(POLL_INTERVAL).await;
        // Only dialling a lost link again shows whether its process has ended.
        let deadline = Instant::now() + SETTLE_TIME;
        while !agents.lost().is_empty() && agents.deaths() == deaths && Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
        }
        self.has_died(deaths).await.then_some(runs)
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
        let lost = self.executor.agents().last_dead();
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
            if Instant::now() >= deadline || self.process.shared.is_over() {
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
                && !self.process.shared.is_over()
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
