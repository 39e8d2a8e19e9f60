//! What a client does between two terms: it tells the launcher which builds it sees, waits for the findings to be
//! tried again, and reads the campaign as it then stands.

use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use spanfuzz_executor::{Executor, Runtime};
use spanfuzz_ir::stored::Stored;
use spanfuzz_observation::Builds;
use spanfuzz_store::Saved;
use xxhash_rust::xxh3::xxh3_64;

use crate::launch::SharedState;
use crate::note::{BuildMessage, ClientMessage};
use crate::outage::{CANARIES, CrashTriage, PATIENCE};
use crate::wiring::{LiveExecutor, Manager};
use crate::{Error, Plan, retrial};

const POLL: Duration = Duration::from_millis(10);
const REDIAL: Duration = Duration::from_millis(250);

/// How long the launcher is given to begin an era. It begins none while the old build still runs somewhere.
const ANSWER: Duration = Duration::from_secs(1);

/// What a client keeps from term to term.
pub struct Post<'a> {
    pub plan: &'a Plan,
    pub number: usize,
    pub board: &'static SharedState,
    pub manager: &'a mut Manager,
    /// The restart commands that have been run.
    pub children: Vec<Child>,
}

pub struct Term {
    pub executor: LiveExecutor,
    /// Of the outdated entries, only this client's share.
    pub saved: Saved,
    pub era: u32,
    pub builds: Builds,
}

impl Post<'_> {
    /// `saved` is what the launcher read at its start, and `earlier` the last term's connection.
    pub fn begin_term(&mut self, saved: Option<Saved>, earlier: Option<LiveExecutor>) -> Result<Term, Error> {
        let executor = match earlier {
            // New links bring the keys of the new build alone. But an agent that was given up refuses them.
            Some(earlier) => self.connect().unwrap_or(earlier),
            None if saved.is_some() => self.connect()?,
            None => self.connect_patiently()?,
        };
        let builds = self.tell_builds(&executor)?;
        let era = self.await_retrial(&executor, &builds)?;
        let mut saved = saved.filter(|_| era == 0).map_or_else(|| self.read_again(), Ok)?;
        let clients = self.plan.clients as u64;
        saved.outdated.retain(|entry| xxh3_64(&entry.sequence.seal()) % clients == self.number as u64);
        Ok(Term { executor, saved, era, builds })
    }

    pub fn end_term(&mut self, executor: &LiveExecutor, era: u32) -> Result<(), Error> {
        self.tell_builds(executor)?;
        let deadline = Instant::now() + ANSWER;
        while self.board.era.number() == era && Instant::now() < deadline && !self.board.is_stopped() {
            sleep(POLL);
        }
        Ok(())
    }

    fn connect(&self) -> Result<LiveExecutor, Error> {
        let runtime = Runtime::new()?;
        let system = runtime.block_on(Executor::connect(&self.plan.setup, &self.board.budget))?;
        Ok(LiveExecutor::new(system, runtime))
    }

    /// A client that takes another's place may come in the middle of an outage.
    fn connect_patiently(&self) -> Result<LiveExecutor, Error> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.connect() {
                Err(_) if Instant::now() < deadline && !self.board.is_stopped() => sleep(REDIAL),
                connected => return connected,
            }
        }
    }

    fn tell_builds(&mut self, executor: &LiveExecutor) -> Result<Builds, Error> {
        let builds = executor.system.agents().builds();
        ClientMessage::Build(BuildMessage::Seen { client: self.number, builds: builds.clone() })
            .send(self.manager)?;
        Ok(builds)
    }

    /// Until the first client has tried the findings, one whose lines have moved would pass for new. Returns the era.
    fn await_retrial(&mut self, executor: &LiveExecutor, builds: &Builds) -> Result<u32, Error> {
        let mut tried = None;
        loop {
            let era = self.board.era.number();
            if !self.board.era.is_in_retrial() || self.board.is_stopped() {
                return Ok(era);
            }
            if self.number == 0 && tried.replace(era) != Some(era) {
                self.hold_retrial(executor, builds, era)?;
            }
            // The links are kept alive meanwhile.
            executor.runtime.block_on(async { tokio::time::sleep(POLL).await });
        }
    }

    fn hold_retrial(&mut self, executor: &LiveExecutor, builds: &Builds, era: u32) -> Result<(), Error> {
        let saved = Saved::read(&self.plan.out)?;
        let seeds =
            saved.entries.iter().chain(&saved.outdated).filter(|it| it.origin.is_seed && it.origin.succeeded);
        let manager = std::cell::RefCell::new(&mut *self.manager);
        let send = |note: ClientMessage| note.send(&mut manager.borrow_mut());
        let mut inquest = CrashTriage {
            system: &executor.system,
            plan: self.plan,
            board: self.board,
            builds,
            canaries: seeds.take(CANARIES).map(|entry| entry.sequence.clone()).collect(),
            children: &mut self.children,
            tell: &mut |text| _ = send(ClientMessage::Notice(text)),
        };
        executor.runtime.block_on(retrial::hold(&mut inquest, &saved, |finding, ruling| {
            let _ = send(ClientMessage::Build(BuildMessage::Ruled { era, id: finding.id.clone(), ruling }));
        }))?;
        Ok(send(ClientMessage::Build(BuildMessage::RetrialOver { era }))?)
    }

    /// The launcher stores an entry before it passes it on. So the folder holds all that waits for this client,
    /// and says which of that is outdated.
    fn read_again(&mut self) -> Result<Saved, Error> {
        while self.manager.llmp.recv_buf()?.is_some() {}
        Ok(Saved::read(&self.plan.out)?)
    }
}
