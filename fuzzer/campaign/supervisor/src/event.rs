//! What the caller of a campaign is told.

use std::path::Path;

use spanfuzz_observation::{Finding, Summary};

use crate::error::Error;

/// What happens in a run, as it happens.
pub enum Event<'a> {
    /// Every seed has been sent unmutated.
    Seeded(&'a Summary),
    /// Sent a few times a second.
    Status(&'a Summary),
    Found(&'a Finding, &'a Path),
    Notice(&'a str),
}

/// How a run ended. The out folder is complete in any case.
pub struct Ending {
    pub summary: Summary,
    pub findings: Vec<Finding>,
    /// What ended it early.
    pub error: Option<Error>,
}
