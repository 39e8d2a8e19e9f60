//! Where the ledger sits in LibAFL's broker.

use std::cell::RefCell;

use libafl::events::EventWithStats;
use libafl_bolts::ClientId;
use libafl_bolts::llmp::{Flags, LlmpBrokerInner, LlmpHook, LlmpMsgHookResult, Tag};
use libafl_bolts::shmem::UnixShMem;
use spanfuzz_observation::Entry;

use super::Coordinator;
use crate::launch::ShmProvider;
use crate::note;
use crate::wiring::{Observers, SequenceInput, TraceObserver};

/// Shows the ledger every message on its way through the broker.
pub struct Hook<'a, 'b>(pub &'a RefCell<Coordinator<'b>>);

impl LlmpHook<UnixShMem, ShmProvider> for Hook<'_, '_> {
    fn on_new_message(
        &mut self,
        _: &mut LlmpBrokerInner<UnixShMem, ShmProvider>,
        _: ClientId,
        tag: &mut Tag,
        _: &mut Flags,
        message: &mut [u8],
        _: &mut Vec<(Tag, Flags, Vec<u8>)>,
    ) -> Result<LlmpMsgHookResult, libafl::Error> {
        let mut ledger = self.0.borrow_mut();
        let forward = if *tag == note::TAG {
            ledger.take(postcard::from_bytes(message)?).map(|()| false)
        } else {
            entry(message)?.map_or(Ok(false), |entry| {
                let is_new = ledger.add_entry(&entry)?;
                if is_new {
                    ledger.share_entry(&entry, None);
                }
                Ok(is_new)
            })
        };
        let forward = forward.map_err(|error| ledger.fail(error)) == Ok(true);
        Ok(if forward { LlmpMsgHookResult::ForwardToClients } else { LlmpMsgHookResult::Handled })
    }
}

/// The corpus entry in one of LibAFL's events.
fn entry(message: &[u8]) -> Result<Option<Entry>, libafl::Error> {
    let event: EventWithStats<SequenceInput> = postcard::from_bytes(message)?;
    let libafl::events::Event::NewTestcase { input, observers_buf: Some(observers), .. } = event.event()
    else {
        return Ok(None);
    };
    Ok(match postcard::from_bytes::<Observers>(observers)?.0 {
        TraceObserver::Stable { coverage, origin, .. } => {
            Some(Entry { sequence: input.0.clone(), coverage, origin })
        }
        _ => None,
    })
}
