//! A client's end of LLMP, LibAFL's messaging over shared memory.

use std::cell::RefCell;
use std::time::Duration;

use libafl_bolts::Error;
use libafl_bolts::llmp::LlmpClient;
use libafl_bolts::shmem::UnixShMem;
use spanfuzz_engine::Event;
use spanfuzz_observation::Entry;

use crate::message::{ClientMessage, TAG};
use crate::shared_memory::ShmProvider;

pub struct LauncherLink(RefCell<LlmpClient<UnixShMem, ShmProvider>>);

impl LauncherLink {
    pub fn connect(port: u16) -> Result<Self, Error> {
        Ok(Self(LlmpClient::create_attach_to_tcp(ShmProvider, port)?.into()))
    }

    pub fn send(&self, message: &ClientMessage) -> Result<(), Error> {
        self.await_broker();
        self.0.borrow_mut().send_buf(TAG, &postcard::to_stdvec(message)?)
    }

    /// The next entry that another client has found, if one waits.
    pub fn receive(&self) -> Result<Option<Entry>, Error> {
        let mut llmp = self.0.borrow_mut();
        let own_id = llmp.sender().id();
        while let Some((sender, _, bytes)) = llmp.recv_buf()? {
            if sender != own_id
                && let ClientMessage::Engine(Event::Kept(entry)) = postcard::from_bytes(bytes)?
            {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Waits until the broker has mapped the page that we write to. LLMP panics in a client that gets a few pages
    /// ahead, and a page that the broker has not mapped is lost when its client exits.
    pub fn await_broker(&self) {
        while !self.0.borrow().safe_to_unmap() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
