//! Starts the clients through LibAFL's `Launcher`, and supervises them.
//!
//! The stock broker loop exits on Ctrl-C without cleaning up, waits for ever for a killed client, and listens on
//! a fixed port. So the launcher is given a broker loop of ours, on a free port.

mod board;
mod findings;
mod gather;
mod ledger;
mod pages;
mod relief;

use std::cell::RefCell;
use std::net::{Ipv4Addr, TcpListener};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::{Duration, Instant};

use libafl::events::{ClientDescription, EventConfig, Launcher, LlmpEventManagerBuilder};
use libafl::monitors::NopMonitor;
use libafl_bolts::core_affinity::{Cores, get_core_ids};
use libafl_bolts::llmp::{Listener, LlmpBroker};
use spanfuzz_executor::pace::Governor;
use spanfuzz_executor::{Budget, Executor, Runtime};
use spanfuzz_gate::Gate;
use spanfuzz_store::{OutFolder, Saved};

pub use board::{MAX_CLIENTS, SharedState};
pub use gather::{gather, whole_summary};
use ledger::{Coordinator, Hook};
pub use pages::ShmProvider;
use relief::Respawner;

use crate::note::{ClientMessage, await_broker};
use crate::wiring::{Manager, State};
use crate::{Ending, Error, Event, Plan, client};

/// How long past its grace a client may take before it is killed.
const OVERTIME: Duration = Duration::from_secs(3);

/// Runs a campaign, or resumes the one in the out folder. The calling process must have no other thread.
pub fn run(plan: &Plan, gate: &Gate, tell: &mut dyn FnMut(Event)) -> Result<Ending, Error> {
    let has_seeds = plan.has_seeds() || plan.watch.is_some() || plan.fleet.is_some();
    if !has_seeds && !has_corpus(&plan.out) {
        return Err(Error::NoSeeds);
    }
    // What is wrong with the set-up is said once, and before the out folder is touched.
    let builds = Runtime::new()?
        .block_on(async { Executor::unbounded(&plan.setup).await.map(|system| system.agents().builds()) })?;

    match plan.fleet.as_ref().map(|fleet| fleet.access.probe()) {
        // A box that resumes during an outage goes on. For a new one, a wrong address is the likelier cause.
        Some(Err(error)) if !error.is_unreachable() || !has_corpus(&plan.out) => return Err(error.into()),
        _ => {}
    }

    let folder = OutFolder::open(&plan.out)?;
    let saved = folder.load()?;
    saved.unusable.iter().for_each(|error| tell(Event::Notice(&format!("{error}; going on without it"))));
    let board = SharedState::share(Budget::new(plan.requests, plan.rate).governed(&plan.pace))?;
    let ledger = RefCell::new(Coordinator::new(plan, gate, folder, &saved, &board.era, tell));
    ledger.borrow_mut().meet_builds(&builds)?;
    plan.fleet.iter().try_for_each(|fleet| ledger.borrow_mut().join(fleet))?;
    launch(plan, saved, board, &ledger)?;
    Ok(ledger.into_inner().close())
}

/// Whether there is a campaign to resume.
pub fn has_corpus(out: &Path) -> bool {
    out.join("corpus").read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

fn launch(
    plan: &Plan,
    saved: Saved,
    board: &'static SharedState,
    ledger: &RefCell<Coordinator>,
) -> Result<(), Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (port, launcher) = (listener.local_addr()?.port(), std::process::id());
    let (mut listener, mut saved) = (Some(listener), Some(saved));
    let configuration = EventConfig::from_name("spanfuzz");
    let everywhere = Affinity::current();
    let one_core = Cores::from(get_core_ids()?.iter().take(1).map(|core| core.0).collect::<Vec<_>>());

    let join = |number| {
        board.enrol(number, launcher);
        LlmpEventManagerBuilder::new().build_on_port(ShmProvider, port, configuration)
    };
    let stand_in = |number| match join(number) {
        Ok(manager) => be_client(plan, None, number, board, manager),
        Err(_) => leave(1),
    };

    let launched = Launcher::builder()
        .shmem_provider(ShmProvider)
        .configuration(configuration)
        .monitor(NopMonitor::new())
        .cores(&one_core)
        .overcommit(plan.clients)
        .launch_delay(0)
        .run_client(|_: Option<State>, manager: Manager, client: ClientDescription| {
            be_client(plan, saved.take(), client.id() - 1, board, manager)
        })
        .build()
        .launch_with_manager(|_, client, _| {
            let listener = listener.take();
            let Some(client) = client else {
                let relief = Respawner::new(board, plan.clients, &stand_in);
                if let Some(Err(error)) =
                    listener.map(|listener| broker(plan, listener, board, ledger, relief))
                {
                    ledger.borrow_mut().fail(error);
                }
                board.kill_clients();
                return Err(libafl::Error::shutting_down());
            };
            // Pinned to one core, clients would starve each other and a target on the same box.
            everywhere.restore();
            Ok((None, join(client.id() - 1)?))
        });
    if std::process::id() != launcher {
        leave(1);
    }
    Ok(launched?)
}

fn be_client(
    plan: &Plan,
    saved: Option<Saved>,
    number: usize,
    board: &'static SharedState,
    mut manager: Manager,
) -> ! {
    // A panic must not unwind into the launcher's frames, of which this process has a copy.
    let Ok(ran) = catch_unwind(AssertUnwindSafe(|| client::run(plan, saved, number, board, &mut manager)))
    else {
        leave(1)
    };
    if let Err(error) = ran {
        let _ = ClientMessage::Failed { message: error.to_string(), unreachable: error.is_unreachable() }
            .send(&mut manager);
    }
    await_broker(&manager);
    leave(0)
}

/// Ends a forked process without running what it inherited from the launcher.
fn leave(code: i32) -> ! {
    // SAFETY: the call touches no memory.
    unsafe { libc::_exit(code) }
}

fn broker(
    plan: &Plan,
    listener: TcpListener,
    board: &'static SharedState,
    ledger: &RefCell<Coordinator>,
    mut relief: Respawner,
) -> Result<(), Error> {
    let mut broker = LlmpBroker::new(ShmProvider, (Hook(ledger), ()))?;
    broker.inner_mut().launch_listener(Listener::Tcp(listener))?;
    let governor = Governor::start(&plan.pace, plan.setup.window, plan.clients, &board.budget)?;
    let (started, mut stopped) = (Instant::now(), None);
    loop {
        // Looked at first, so that all that an ended client sent is brokered below.
        let mut ended: Vec<usize> = (0..plan.clients).filter(|&client| board.has_ended(client)).collect();
        broker.broker_once()?;
        broker.broker_once()?;

        let mut ledger = ledger.borrow_mut();
        ended.retain(|&client| {
            board.end_turn(client);
            !ledger.client_ended(client, || relief.replace(client))
        });
        ledger.note_pace(governor.read(), board.is_stopped());
        if ledger.is_over() || plan.time.is_some_and(|time| started.elapsed() >= time) {
            board.stop();
        }
        let overdue = board.is_stopped()
            && stopped.get_or_insert_with(Instant::now).elapsed() > client::GRACE + OVERTIME;
        if ended.len() == plan.clients || overdue {
            return Ok(());
        }
        ledger.tick();
        ledger.pause();
    }
}

/// The cores that a process may run on.
struct Affinity(libc::cpu_set_t);

impl Affinity {
    fn current() -> Self {
        // SAFETY: all zeroes is the empty set, and the call writes no more than the size that it is given.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&set), &mut set);
            Self(set)
        }
    }

    fn restore(&self) {
        // SAFETY: the call reads no more than the size that it is given.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}
