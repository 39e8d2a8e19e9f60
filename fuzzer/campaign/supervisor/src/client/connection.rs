//! What a client does between two epochs: it connects, tells the launcher which builds it sees, waits for the findings
//! to be rechecked, and reads the campaign as it then stands.

use std::rc::Rc;
use std::time::{Duration, Instant};

use spanfuzz_executor::{Executor, Runtime};
use spanfuzz_ir::stored::Stored;
use spanfuzz_observation::Builds;
use spanfuzz_store::Saved;

use super::crash::OUTAGE_TIMEOUT;
use super::process::ClientProcess;
use super::recheck::recheck_findings;
use crate::error::Error;
use crate::message::ClientMessage;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

/// How long the launcher is given to begin an epoch. It begins none while the old build still runs somewhere.
const EPOCH_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Connection {
    pub executor: Rc<Executor>,
    pub runtime: Runtime,
}

pub struct EpochStart {
    pub number: u32,
    pub builds: Builds,
    /// Of the outdated entries, it holds only this client's share.
    pub saved: Saved,
}

/// New connections bring only the edges of the new build. But an agent that is down refuses them, and then the
/// `earlier` connection is kept. A client that replaces a dead one may start during an outage, so it `retries`.
pub fn open(
    process: &ClientProcess,
    earlier: Option<Connection>,
    retries: bool,
) -> Result<Connection, Error> {
    if let Some(earlier) = earlier {
        return Ok(connect(process).unwrap_or(earlier));
    }
    let deadline = Instant::now() + OUTAGE_TIMEOUT;
    loop {
        match connect(process) {
            Err(_) if retries && Instant::now() < deadline && !process.shared.is_stopped() => {
                std::thread::sleep(RECONNECT_INTERVAL);
            }
            connected => return connected,
        }
    }
}

/// `saved` is what the launcher read at its start, which is valid only in the first epoch.
pub async fn join_epoch(
    process: &ClientProcess<'_>,
    executor: &Executor,
    saved: Option<Saved>,
) -> Result<EpochStart, Error> {
    let builds = report_builds(process, executor)?;
    let number = await_recheck(process, executor, &builds).await?;
    let mut saved = match saved {
        Some(saved) if number == 0 => saved,
        _ => {
            // The launcher stores an entry before it passes it on, so the folder holds all that waits on the link.
            while process.link.receive()?.is_some() {}
            Saved::read(&process.campaign.out)?
        }
    };
    saved.outdated.retain(|entry| process.id.owns(&entry.sequence.seal()));
    Ok(EpochStart { number, builds, saved })
}

pub fn leave_epoch(process: &ClientProcess, executor: &Executor, epoch: u32) -> Result<(), Error> {
    report_builds(process, executor)?;
    let deadline = Instant::now() + EPOCH_TIMEOUT;
    while process.shared.epoch.number() == epoch && Instant::now() < deadline && !process.shared.is_stopped()
    {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

fn connect(process: &ClientProcess) -> Result<Connection, Error> {
    let runtime = Runtime::new()?;
    let executor = runtime.block_on(Executor::connect(&process.campaign.setup, &process.shared.budget))?;
    Ok(Connection { executor: Rc::new(executor), runtime })
}

fn report_builds(process: &ClientProcess, executor: &Executor) -> Result<Builds, Error> {
    let builds = executor.agents().builds();
    process.send(ClientMessage::Builds { client: process.id.index, builds: builds.clone() })?;
    Ok(builds)
}

/// Until the first client has rechecked the findings, one whose lines have moved would look new. Returns the epoch.
async fn await_recheck(
    process: &ClientProcess<'_>,
    executor: &Executor,
    builds: &Builds,
) -> Result<u32, Error> {
    let mut rechecked_epoch = None;
    loop {
        let epoch = process.shared.epoch.number();
        if !process.shared.epoch.is_rechecking() || process.shared.is_stopped() {
            return Ok(epoch);
        }
        if process.id.is_first() && rechecked_epoch.replace(epoch) != Some(epoch) {
            recheck_findings(process, executor, builds, epoch).await?;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
