//! The output of `import --json`.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::Request;

use crate::{Import, Skipped};

#[derive(Serialize)]
struct Listing<'a> {
    #[serde(serialize_with = "one_at_a_time")]
    sequences: &'a [Sequence],
    skipped: &'a [Skipped],
}

#[derive(Serialize)]
struct ListedSequence<'a> {
    steps: Vec<ListedStep<'a>>,
}

#[derive(Serialize)]
struct ListedStep<'a> {
    protocol: &'a str,
    operation: &'a str,
    wire: String,
}

/// Serializes the sequences one at a time, so that their wire forms are never all in memory.
fn one_at_a_time<S: Serializer>(sequences: &[Sequence], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(sequences.iter().map(|sequence| {
        let steps = sequence.steps.iter().map(|step| ListedStep {
            protocol: step.protocol.name(),
            operation: &step.operation,
            wire: Request::from_tree_for_display(&step.request).wire_for(step.protocol),
        });
        ListedSequence { steps: steps.collect() }
    }))
}

impl Import {
    /// Writes the sequences and the skipped entries as one line of JSON.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut out, &Listing { sequences: &self.sequences, skipped: &self.skipped })?;
        writeln!(out)
    }
}
