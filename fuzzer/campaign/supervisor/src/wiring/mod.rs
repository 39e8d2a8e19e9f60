//! Our parts in LibAFL's roles, one a file. The stage is `crate::pipeline`.

mod executor;
mod feedback;
mod mutator;
mod objective;
mod observer;
mod power;
mod scheduler;

use libafl::corpus::InMemoryCorpus;
use libafl::events::LlmpEventManager;
use libafl::inputs::{BytesInputConverter, Input};
use libafl::state::StdState;
use libafl::{NopInputFilter, StdFuzzer};
use libafl_bolts::rands::StdRand;
use libafl_bolts::shmem::UnixShMem;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;

pub use executor::LiveExecutor;
pub use feedback::{EdgeFeedback, Provenance};
pub use mutator::TreeMutator;
pub use objective::{FAMILY_SIZE, FaultObjective};
pub use observer::{Observers, TraceObserver, portable};
pub use scheduler::{Appetite, Bandits, Outcome, ROUND};

use crate::launch::ShmProvider;

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct SequenceInput(pub Sequence);

impl Input for SequenceInput {}

pub type State =
    StdState<InMemoryCorpus<SequenceInput>, SequenceInput, StdRand, InMemoryCorpus<SequenceInput>>;
pub type Manager = LlmpEventManager<(), SequenceInput, State, UnixShMem, ShmProvider>;
pub type Fuzzer = StdFuzzer<Bandits, EdgeFeedback, BytesInputConverter, NopInputFilter, FaultObjective>;

/// LibAFL finds a part by its name.
macro_rules! named {
    ($part:ident) => {
        impl libafl_bolts::Named for $part {
            fn name(&self) -> &std::borrow::Cow<'static, str> {
                const { &std::borrow::Cow::Borrowed(stringify!($part)) }
            }
        }
    };
}
use named;
