//! The input is a sequence of requests.

use libafl::inputs::Input;
use serde::{Deserialize, Serialize};
use spanfuzz_ir::Sequence;

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct SequenceInput(pub Sequence);

impl Input for SequenceInput {}
