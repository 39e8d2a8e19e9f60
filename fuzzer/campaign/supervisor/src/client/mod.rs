//! One client process. It primes its share of the seeds, then fuzzes until the launcher says stop.
//!
//! When a service is redeployed, a new epoch begins. The client then drops its engine and starts again from the out
//! folder, as it would if the campaign were resumed.

mod attribution;
mod connection;
mod crash;
mod epoch_run;
pub mod link;
mod mailbox;
mod model_sync;
mod process;
mod recheck;
mod survey;
mod watch;

use spanfuzz_store::Saved;

use epoch_run::EpochRun;
pub use epoch_run::GRACE;
pub use process::ClientProcess;

use crate::error::Error;

/// `saved` is what the launcher read at its start. A client that replaces a dead one has none.
pub fn run(process: &ClientProcess, mut saved: Option<Saved>) -> Result<(), Error> {
    let watcher = process.campaign.watch.clone().map(|folder| watch::start(folder, process.id));
    let mut earlier = None;
    loop {
        let connection = connection::open(process, earlier, saved.is_none())?;
        let ended_epoch = connection.runtime.block_on(async {
            let start = connection::join_epoch(process, &connection.executor, saved.take()).await?;
            EpochRun::new(process, &connection.executor, start, watcher.as_ref())?.run().await
        })?;
        let Some(epoch) = ended_epoch else { return Ok(()) };
        connection::leave_epoch(process, &connection.executor, epoch)?;
        earlier = Some(connection);
    }
}
