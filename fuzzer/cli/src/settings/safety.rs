//! The settings that protect a system which other people also use.

use std::path::Path;
use std::time::Duration;

use spanfuzz_safety::{Reset, Safety};

use super::{ADDITIVE, Time};
use crate::failure::{Failure, require};

pub const HEADING: &str = "Safety on a shared system";

const DEFAULT_RESET_INTERVAL: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct SafetySettings {
    /// Allow changes to all data, including data that the campaign did not create
    #[arg(long)]
    pub disposable: bool,

    /// Send only reads
    #[arg(long)]
    pub read_only: bool,

    /// Print what would be sent, and send nothing
    #[arg(long)]
    pub dry_run: bool,

    /// Never mutate fields with this name; if a value is given, always send that value, which may be ${VARIABLE}
    #[arg(long, value_name = "NAME[=VALUE]", group = ADDITIVE)]
    pub pin: Vec<String>,

    /// Delete the oldest objects that the campaign created once there are this many
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub max_objects: usize,

    /// A shell command that resets the system's data, run at the interval of --reset-every
    #[arg(long, value_name = "COMMAND")]
    pub reset: Option<String>,

    /// How often --reset runs [default: 10m]
    #[arg(long, value_name = "TIME")]
    pub reset_every: Option<Time>,

    /// Slow down, and then pause, while a health check of this URL or path fails
    #[arg(long, value_name = "URL")]
    pub health: Option<String>,

    /// Slow down, and then pause, while most responses take longer than this
    #[arg(long, value_name = "TIME")]
    pub max_latency: Option<Time>,
}

impl SafetySettings {
    /// Returns the guard's settings for a command that sends steps as the user wrote them.
    pub fn check(&self) -> Result<Safety, Failure> {
        // The commands that support a dry run have cleared the flag by now.
        require(!self.dry_run, "this command has no dry run\nGive --dry-run only to `run` and `cleanup`.")?;
        let mut pins = Vec::new();
        for pin in &self.pin {
            let pin = spanfuzz_session::expand(pin, "--pin").map_err(Failure::input)?;
            pins.push(pin.parse().map_err(Failure::input)?);
        }
        Ok(Safety { disposable: self.disposable, read_only: self.read_only, pins, ..Safety::default() })
    }

    pub fn reset(&self, out: &Path) -> Result<Option<Reset>, Failure> {
        let Some(command) = self.reset.clone() else {
            require(self.reset_every.is_none(), "--reset-every needs a command\nGive it with --reset.")?;
            return Ok(None);
        };
        let every = self.reset_every.map_or(DEFAULT_RESET_INTERVAL, |time| time.0);
        require(!every.is_zero(), "--reset-every must be greater than 0")?;
        Ok(Some(Reset { command, every, log: out.join("reset.log") }))
    }
}
