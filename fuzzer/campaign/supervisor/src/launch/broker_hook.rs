//! Passes every message that goes through the LLMP broker to the coordinator.

use std::cell::RefCell;

use libafl::events::{Event, EventWithStats};
use libafl_bolts::ClientId;
use libafl_bolts::llmp::{Flags, LlmpBrokerInner, LlmpHook, LlmpMsgHookResult, Tag};
use libafl_bolts::shmem::UnixShMem;
use spanfuzz_observation::Entry;

use super::coordinator::Coordinator;
use super::shared_memory::ShmProvider;
use crate::note;
use crate::wiring::{Observers, SequenceInput, TraceObserver};

/// Marks an LLMP message that holds a corpus entry.
const ENTRY_TAG: Tag = Tag(0x5ba7_f023);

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
    ) -> Result<LlmpMsgHookResult, libafl::Error> {
        let mut coordinator = self.0.borrow_mut();
        if *tag == note::TAG {
            if let Err(error) = coordinator.on_message(postcard::from_bytes(message)?) {
                coordinator.fail(error);
            }
        } else if let Some(entry) = decode_entry(*tag, message)? {
            match coordinator.on_entry(&entry) {
                Ok(true) => return Ok(LlmpMsgHookResult::ForwardToClients),
                Ok(false) => {}
                Err(error) => coordinator.fail(error),
            }
        }
        Ok(LlmpMsgHookResult::Handled)
    }
}

/// Returns the corpus entry that a LibAFL event carries, if it carries one.
fn decode_entry(tag: Tag, message: &[u8]) -> Result<Option<Entry>, libafl::Error> {
    if tag == ENTRY_TAG {
        return Ok(Some(postcard::from_bytes(message)?));
    }
    // SHIM
    let event: EventWithStats<SequenceInput> = postcard::from_bytes(message)?;
    let Event::NewTestcase { input, observers_buf: Some(observers), .. } = event.event() else {
        return Ok(None);
    };
    let (TraceObserver::Stable { coverage, origin, .. }, ()) = postcard::from_bytes::<Observers>(observers)?
    else {
        return Ok(None);
    };
    Ok(Some(Entry { sequence: input.0.clone(), coverage, origin }))
}
