//! What a client keeps from one epoch to the next.

use std::cell::RefCell;
use std::process::Child;

use spanfuzz_engine::ClientId;
use spanfuzz_executor::Executor;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::Builds;

use super::link::LauncherLink;
use crate::campaign::Campaign;
use crate::crash::CrashTriage;
use crate::error::Error;
use crate::message::ClientMessage;
use crate::shared_state::SharedState;

pub struct ClientProcess<'a> {
    pub campaign: &'a Campaign,
    pub id: ClientId,
    pub shared: &'static SharedState,
    pub link: LauncherLink,
    /// The restart commands that have been started and not yet reaped.
    restarts: RefCell<Vec<Child>>,
}

impl<'a> ClientProcess<'a> {
    pub fn new(
        campaign: &'a Campaign,
        index: usize,
        shared: &'static SharedState,
        link: LauncherLink,
    ) -> Self {
        Self {
            campaign,
            id: ClientId { index, count: campaign.clients },
            shared,
            link,
            restarts: RefCell::default(),
        }
    }

    pub fn send(&self, message: ClientMessage) -> Result<(), Error> {
        Ok(self.link.send(&message)?)
    }

    pub fn crash_triage<'t>(
        &'t self,
        executor: &'t Executor,
        builds: &'t Builds,
        canaries: Vec<Sequence>,
    ) -> CrashTriage<'t> {
        CrashTriage {
            executor,
            campaign: self.campaign,
            shared: self.shared,
            builds,
            canaries,
            restarts: &self.restarts,
            // If the link is broken, the next progress report fails too.
            on_notice: Box::new(|text| drop(self.send(ClientMessage::Notice(text)))),
        }
    }
}
