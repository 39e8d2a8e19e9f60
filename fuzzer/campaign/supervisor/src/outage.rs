//! When a service dies: gets it back, and finds the sequence that killed it among those that were in flight.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use spanfuzz_executor::{Error, ExecOptions, Executor};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::was_handled;
use spanfuzz_observation::{Builds, Observation};
use spanfuzz_oracle::Fault;
use tokio::time::{Instant, sleep};

use crate::Plan;
use crate::launch::SharedState;

/// How many seeds are sent to see that a service is well again.
pub const CANARIES: usize = 4;

/// How long a service may be away. With a restart command it has twice as long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A link that was only cut is back within this, and the runs that were in flight have ended.
const MOMENT: Duration = Duration::from_millis(300);

/// A process closes its sockets one by one as it ends, so its death may show a little after its last run.
const POLL: Duration = Duration::from_millis(20);

/// An agent listens before its service does. This is how long the seeds may go on failing after that.
const WARM_UP: Duration = Duration::from_secs(15);

pub struct Death {
    pub fault: Fault,
    pub sequence: Sequence,
    pub run: Observation,
    /// It killed the service again when it was sent alone.
    pub is_reproduced: bool,
}

pub struct CrashTriage<'a> {
    pub system: &'a Executor,
    pub plan: &'a Plan,
    pub board: &'a SharedState,
    /// Those that ran before the outage.
    pub builds: &'a Builds,
    /// Sequences that a healthy system does not fail.
    pub canaries: Vec<Sequence>,
    /// The restart commands that have been run, to be reaped.
    pub children: &'a mut Vec<Child>,
    pub tell: &'a mut dyn FnMut(String),
}

/// Whether some service now runs other builds than these.
pub fn is_redeployed(system: &Executor, before: &Builds) -> bool {
    system.agents().builds().iter().any(|(service, builds)| before.get(service) != Some(builds))
}

impl CrashTriage<'_> {
    /// Returns the death, if a sequence is to blame, and whether the campaign can go on.
    pub async fn hold(&mut self, client: usize) -> (Option<Death>, Result<(), Error>) {
        let _pause = self.system.window().pause();
        // Clients take turns, or each would see the deaths that another causes.
        self.board.ask_for_turn(client);
        sleep(MOMENT).await;
        let suspects = self.system.take_suspects();
        while !self.board.take_turn(client) && !self.board.is_stopped() {
            sleep(POLL).await;
        }
        let verdict = self.investigate(suspects).await;
        self.board.end_turn(client);
        while self.board.is_in_inquest() && !self.board.is_stopped() {
            sleep(POLL).await;
        }
        self.system.take_suspects();
        verdict
    }

    async fn investigate(
        &mut self,
        suspects: Vec<(Sequence, Option<Observation>)>,
    ) -> (Option<Death>, Result<(), Error>) {
        if let Err(error) = self.revive().await {
            let likeliest =
                suspects.into_iter().next().and_then(|(sequence, run)| self.blame(sequence, run?, false));
            return (likeliest, Err(error));
        }
        for (sequence, _) in suspects {
            let Some(death) = self.kills(sequence).await else { continue };
            if let Err(error) = self.revive().await {
                return (Some(death), Err(error));
            }
            // Each try may cost a restart, so there is one shorter: the last step with only what it needs.
            let short = death.sequence.slice(death.sequence.steps.len() - 1);
            let mut again = if short == death.sequence { None } else { self.kills(short).await };
            // Once may be chance: someone else restarts replicas in turn, or a link keeps breaking.
            if again.is_none() {
                again = self.kills(death.sequence.clone()).await;
            }
            let is_out_of_tries = self.board.is_stopped() || self.board.budget.left() == 0;
            let again = again.or(is_out_of_tries.then_some(death));
            let revived = self.revive().await;
            if again.is_some() || revived.is_err() {
                return (again.filter(|_| !is_redeployed(self.system, self.builds)), revived);
            }
        }
        (None, Ok(()))
    }

    async fn kills(&self, sequence: Sequence) -> Option<Death> {
        // A service that comes back as another build was stopped on purpose.
        if self.board.is_stopped() || is_redeployed(self.system, self.builds) {
            return None;
        }
        let losses = self.system.agents().losses();
        let run = self.send(&sequence).await;
        sleep(POLL).await;
        let has_died = self.system.agents().losses() != losses || self.system.knock().await.is_err();
        has_died.then(|| self.blame(sequence, run, true))?
    }

    async fn send(&self, sequence: &Sequence) -> Observation {
        self.system.run(self.system.window().extra_slot(), sequence, ExecOptions::ISOLATED).await
    }

    /// The step to blame is the first with last words, or else the first that failed.
    fn blame(&self, mut sequence: Sequence, run: Observation, is_reproduced: bool) -> Option<Death> {
        let panicked = run
            .exchanges
            .iter()
            .find(|exchange| exchange.trace.spans.iter().any(|span| !span.panics.is_empty()));
        let failed = panicked.or(run.exchanges.iter().find(|exchange| !was_handled(exchange.status())));
        let last = failed.or(run.exchanges.last().filter(|_| is_reproduced))?;
        let service = Some(self.system.agents().last_lost()).filter(|service| !service.is_empty());
        let fault = Fault::death(service.as_deref(), last, &self.system.agents().edges().borrow());
        sequence.steps.truncate(sequence.steps.iter().position(|step| step.id == last.step.id)? + 1);
        Some(Death { fault, sequence, run, is_reproduced })
    }

    async fn is_up(&self) -> bool {
        self.system.agents().lost().is_empty() && self.system.knock().await.is_ok()
    }

    /// An agent that stays away costs only its coverage, as long as the target and another agent are there.
    pub async fn revive(&mut self) -> Result<(), Error> {
        if self.is_up().await {
            return Ok(());
        }
        let patience = PATIENCE * if self.plan.restart.is_some() { 2 } else { 1 };
        let what = match self.system.knock().await {
            Ok(()) => self.system.agents().lost().join(", "),
            Err(_) => "the target".into(),
        };
        let remedy = if self.plan.restart.is_some() { "restarting it, and " } else { "" };
        (self.tell)(format!("{what} is away; {remedy}waiting for up to {} seconds", patience.as_secs()));
        if let Some(Err(error)) = self.plan.restart.as_ref().map(|command| self.restart(command)) {
            (self.tell)(format!("cannot run the restart command: {error}"));
        }
        let deadline = Instant::now() + patience;
        while !self.is_up().await {
            if Instant::now() >= deadline || self.board.is_stopped() {
                self.system.agents().give_up();
                // A run that ends while its own restart is under way has not lost its target.
                let is_restarting = self.plan.restart.is_some() && Instant::now() < deadline;
                return if is_restarting { Ok(()) } else { self.system.reach().await };
            }
            self.reap();
            sleep(POLL).await;
        }
        self.warm_up().await;
        (self.tell)(format!("{what} is back"));
        Ok(())
    }

    async fn warm_up(&self) {
        let deadline = Instant::now() + WARM_UP;
        let is_well = |run: Observation| {
            run.exchanges.iter().all(|exchange| was_handled(exchange.status()) && exchange.status() != 401)
        };
        for canary in &self.canaries {
            while !is_well(self.send(canary).await) && Instant::now() < deadline && !self.board.is_stopped() {
                sleep(MOMENT).await;
            }
        }
    }

    /// The command may be the service itself, so it is not waited for, and it outlives the run.
    fn restart(&mut self, command: &str) -> std::io::Result<()> {
        let log = File::create(self.plan.out.join("restart.log"))?;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", command])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(0);
        // SAFETY: between fork and exec this makes one system call, which touches no memory.
        unsafe {
            // LibAFL's sockets and the lock on the out folder must not live on in the service.
            shell.pre_exec(|| {
                libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
                Ok(())
            })
        };
        self.children.push(shell.spawn()?);
        Ok(())
    }

    fn reap(&mut self) {
        let (newest, log) = (self.children.last().map(Child::id), self.plan.out.join("restart.log"));
        self.children.retain_mut(|child| match child.try_wait() {
            Ok(Some(status)) if status.code().is_some_and(|code| code != 0) && Some(child.id()) == newest => {
                (self.tell)(format!("the restart command ended with {status}; see {}", log.display()));
                false
            }
            ended => matches!(ended, Ok(None)),
        });
    }
}
