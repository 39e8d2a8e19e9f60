//! The launcher: the process that forks the clients, brokers their messages and writes the out folder.
//!
//! Clients talk to it over LibAFL's LLMP, but LibAFL's `Launcher` and broker loop are not used. They pin clients to
//! cores, never replace a client that was killed, exit on Ctrl-C without cleaning up, and listen on a fixed port,
//! where a client could join another campaign.
//!
//! The broker passes every message to the `coordinator`, which updates the campaign's `state`: its `corpus`,
//! `stats`, `findings` and `builds`. In a cluster, `sharing` keeps that state in step with the other nodes.

mod broker_hook;
mod builds;
mod coordinator;
mod corpus;
mod findings;
mod gather;
mod merger;
mod notifier;
mod processes;
mod sharing;
mod state;
mod stats;
mod traffic;
mod verdict;

use std::cell::RefCell;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use libafl_bolts::llmp::{Listener, LlmpBroker};
use spanfuzz_engine::ClientId;
use spanfuzz_executor::pace::Governor;
use spanfuzz_executor::{Budget, Executor, Runtime};
use spanfuzz_gate::Gate;
use spanfuzz_store::{OutFolder, Saved};

use broker_hook::BrokerHook;
use coordinator::Coordinator;
pub use gather::{cluster_summary, download_campaign};
use processes::ClientProcesses;
use state::CampaignState;

use crate::campaign::Campaign;
use crate::client::link::LauncherLink;
use crate::client::{self, ClientProcess};
use crate::error::Error;
use crate::event::{Ending, Event};
use crate::message::ClientMessage;
use crate::shared_memory::{self, ShmProvider};
use crate::shared_state::SharedState;

/// A run goes on for at most this long after its time, however long a response may take.
const MAX_OVERTIME: Duration = Duration::from_secs(20);

/// A client that has not exited this long after its grace period is killed.
const KILL_DELAY: Duration = Duration::from_secs(5);

/// Runs a campaign, or resumes the one in the out folder. This forks, so the caller must have no other thread.
pub fn run(campaign: &Campaign, gate: &Gate, on_event: &mut dyn FnMut(Event)) -> Result<Ending, Error> {
    if campaign.policies.choices().all(|(name, _)| name != campaign.strategy.policy) {
        return Err(campaign.unknown_policy());
    }
    let has_seeds = campaign.has_seeds() || campaign.watch.is_some() || campaign.cluster.is_some();
    if !has_seeds && !has_corpus(&campaign.out) {
        return Err(Error::NoSeeds);
    }
    spanfuzz_store::check_writable(&campaign.out)?;
    shared_memory::check_available(campaign.clients).map_err(Error::SharedMemory)?;
    // Connecting here reports a wrong setting once, not once per client, and before the out folder is touched.
    let builds = Runtime::new()?.block_on(async {
        Executor::unbounded(&campaign.setup).await.map(|executor| executor.agents().builds())
    })?;

    // A node that resumes may start during a broker outage. For a new node, a wrong address is more likely.
    if let Some(cluster) = &campaign.cluster
        && let Err(error) = cluster.access.probe()
        && !(error.is_unreachable() && has_corpus(&campaign.out))
    {
        return Err(error.into());
    }

    let folder = OutFolder::open(&campaign.out)?;
    let saved = folder.load()?;
    for error in &saved.unusable {
        on_event(Event::Notice(&format!("{error}; going on without it")));
    }
    let shared = SharedState::create(Budget::new(campaign.requests, campaign.rate).governed(&campaign.pace))?;
    let state = CampaignState::new(campaign, gate, folder, &saved, &shared.epoch, on_event);
    let coordinator = RefCell::new(Coordinator::new(campaign, gate, state, &builds)?);
    if let Err(error) = supervise(campaign, saved, shared, &coordinator) {
        coordinator.borrow_mut().fail(error);
    }
    Ok(coordinator.into_inner().finish())
}

/// Returns whether the out folder holds a campaign that can be resumed.
pub fn has_corpus(out: &Path) -> bool {
    out.join("corpus").read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// Starts the clients, and brokers their messages until the run is over. No client outlives the call.
fn supervise(
    campaign: &Campaign,
    saved: Saved,
    shared: &'static SharedState,
    coordinator: &RefCell<Coordinator>,
) -> Result<(), Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    let mut processes = ClientProcesses::new(campaign.clients);
    // Each child takes its own copy of this. A replacement for a dead client reads the out folder instead.
    let mut saved = Some(saved);
    for client in 0..campaign.clients {
        processes.spawn(client, || run_client(campaign, saved.take(), client, shared, port))?;
    }
    drop(saved);

    let mut broker = LlmpBroker::new(ShmProvider, (BrokerHook(coordinator), ()))?;
    broker.inner_mut().launch_listener(Listener::Tcp(listener))?;
    let governor = Governor::start(&campaign.pace, campaign.setup.window, campaign.clients, &shared.budget)?;
    let started = Instant::now();
    // A request that is sent just before the deadline takes one timeout to hang, and its trace may take another.
    let timeouts = if campaign.setup.agents.addresses.is_empty() { 1 } else { 2 };
    let max_overtime = MAX_OVERTIME.min(campaign.setup.timeout * timeouts);
    let mut stopped = None;
    loop {
        // Exits are collected first, so that everything these clients sent is brokered before they are handled.
        let exited = processes.exited();
        // The first pass may only register a new client, whose messages the second pass reads.
        broker.broker_once()?;
        broker.broker_once()?;

        let mut coordinator = coordinator.borrow_mut();
        for client in exited {
            shared.end_triage(client);
            coordinator.on_client_exit(client, || {
                !shared.is_stopped()
                    && processes.respawn(client, || run_client(campaign, None, client, shared, port))
            });
        }
        coordinator.on_pace(governor.read(), shared.is_stopped());
        let overtime = campaign.time.and_then(|time| started.elapsed().checked_sub(time));
        if coordinator.is_finished() || overtime.is_some_and(|overtime| overtime >= max_overtime) {
            shared.stop();
        } else if overtime.is_some() {
            shared.begin_overtime();
        }
        let is_overdue = shared.is_over()
            && stopped.get_or_insert_with(Instant::now).elapsed() > client::GRACE + KILL_DELAY;
        if !processes.is_any_running() || is_overdue {
            return Ok(());
        }
        coordinator.tick();
        coordinator.wait();
    }
}

/// The body of a client process. It reports its own errors to the launcher, unless it cannot reach the broker.
fn run_client(
    campaign: &Campaign,
    saved: Option<Saved>,
    index: usize,
    shared: &'static SharedState,
    port: u16,
) -> Result<(), Error> {
    let id = ClientId { index, count: campaign.clients };
    let process = ClientProcess {
        campaign,
        id,
        shared,
        link: LauncherLink::connect(port)?,
        restarts: RefCell::default(),
    };
    if let Err(error) = client::run(&process, saved) {
        process.send(ClientMessage::Failed {
            message: error.to_string(),
            unreachable: error.is_unreachable(),
        })?;
    }
    process.link.await_broker();
    Ok(())
}

#[cfg(test)]
mod tests {
    use spanfuzz_engine::Strategy;
    use spanfuzz_executor::Setup;
    use spanfuzz_protocols::Protocols;

    use super::*;

    #[test]
    fn an_unknown_scheduler_fails_before_the_out_folder_is_touched() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let folder = tempfile::tempdir().unwrap();
        let campaign = Campaign::builder()
            .setup(Setup::new(Protocols::default().target(&url, &Default::default()).unwrap()))
            .out(folder.path().join("out"))
            .seeds(vec![Default::default()])
            .strategy(Strategy { policy: "exp4".into(), ..Strategy::default() })
            .build();
        let error = run(&campaign, &Gate::default(), &mut |_| {}).err().unwrap().to_string();
        assert!(error.starts_with("unknown scheduler `exp4`: expected one of exp3, "), "{error}");
        assert!(!campaign.out.exists());
    }
}
