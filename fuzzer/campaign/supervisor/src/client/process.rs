//! What a client keeps from one epoch to the next.

use std::cell::RefCell;
use std::process::Child;

use spanfuzz_engine::{ClientId, Event};

use super::link::LauncherLink;
use crate::campaign::Campaign;
use crate::error::Error;
use crate::message::ClientMessage;
use crate::shared_state::SharedState;

pub struct ClientProcess<'a> {
    pub campaign: &'a Campaign,
    pub id: ClientId,
    pub shared: &'static SharedState,
    pub link: LauncherLink,
    /// The restart commands that have been started and not yet reaped.
    pub restarts: RefCell<Vec<Child>>,
}

impl ClientProcess<'_> {
    pub fn send(&self, message: ClientMessage) -> Result<(), Error> {
        Ok(self.link.send(&message)?)
    }

    /// Shows a message to the user.
    pub fn notify(&self, text: String) {
        // If the link is broken, the next progress report fails too.
        let _ = self.send(ClientMessage::Engine(Event::Notice(text)));
    }
}
