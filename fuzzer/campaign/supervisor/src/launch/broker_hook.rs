//! Passes every message that goes through the LLMP broker to the coordinator.

use std::cell::RefCell;

use libafl_bolts::ClientId;
use libafl_bolts::llmp::{Flags, LlmpBrokerInner, LlmpHook, LlmpMsgHookResult, Tag};
use libafl_bolts::shmem::UnixShMem;

use super::coordinator::Coordinator;
use crate::message::TAG;
use crate::shared_memory::ShmProvider;

/// Only corpus entries that add something are forwarded to the other clients.
pub struct BrokerHook<'a, 'b>(pub &'a RefCell<Coordinator<'b>>);

impl LlmpHook<UnixShMem, ShmProvider> for BrokerHook<'_, '_> {
    fn on_new_message(
        &mut self,
        _: &mut LlmpBrokerInner<UnixShMem, ShmProvider>,
        _: ClientId,
        tag: &mut Tag,
        _: &mut Flags,
        message: &mut [u8],
        _: &mut Vec<(Tag, Flags, Vec<u8>)>,
    ) -> Result<LlmpMsgHookResult, libafl_bolts::Error> {
        let mut coordinator = self.0.borrow_mut();
        if *tag == TAG {
            match coordinator.on_message(postcard::from_bytes(message)?) {
                Ok(true) => return Ok(LlmpMsgHookResult::ForwardToClients),
                Ok(false) => {}
                Err(error) => coordinator.fail(error),
            }
        }
        Ok(LlmpMsgHookResult::Handled)
    }
}
