//! The settings that decide whether a run passes in CI.

use std::path::PathBuf;

use spanfuzz_gate::{Gate, Share};
use spanfuzz_observation::Severity;

use crate::failure::{Failure, require};
use crate::saved::read_baseline;

pub const HEADING: &str = "Continuous integration";

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct GateSettings {
    /// A file of known findings, which do not fail the run
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    /// Fail the run only for findings of at least this severity: low, medium, high or critical [default: low]
    #[arg(long, value_name = "SEVERITY")]
    pub fail_on: Option<Severity>,

    /// Fail the run unless this share of the operations succeeded [without a value: 80%]
    #[arg(long, value_name = "SHARE", num_args = 0..=1, default_missing_value = "80%")]
    pub require_success: Option<Share>,
}

impl GateSettings {
    pub fn build(&self) -> Result<Gate, Failure> {
        require(
            self.fail_on != Some(Severity::Note),
            "notes never fail a run\nGive --fail-on low, medium, high or critical.",
        )?;
        Ok(Gate {
            baseline: self.baseline.as_deref().map(read_baseline).transpose()?.unwrap_or_default(),
            fail_on: self.fail_on,
            require_success: self.require_success,
        })
    }
}
