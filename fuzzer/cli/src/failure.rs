//! How a command ends: with an exit code, or with an error for the user.

use std::fmt::Display;
use std::process::ExitCode;

use crate::terminal::{indented, tell};

pub type Outcome = Result<ExitCode, Failure>;

/// Returns the exit code of a command that ran to its end: 1 if it found a problem, and otherwise 0.
pub fn found(anything: bool) -> Outcome {
    Ok(ExitCode::from(u8::from(anything)))
}

/// Fails with an input error unless the condition holds.
pub fn require(condition: bool, message: impl Display) -> Result<(), Failure> {
    if condition { Ok(()) } else { Err(Failure::input(message)) }
}

/// An error for the user. The first line of the message is the cause, and any further lines are the fix.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    message: String,
    unreachable: bool,
}

impl Failure {
    pub fn input(message: impl Display) -> Self {
        Self { message: message.to_string(), unreachable: false }
    }

    pub fn unreachable(message: impl Display) -> Self {
        Self { message: message.to_string(), unreachable: true }
    }

    pub fn report(&self) -> ExitCode {
        tell!("error: {}", indented(&self.message, 2));
        ExitCode::from(if self.unreachable { 3 } else { 2 })
    }
}

/// For flags that come from a file, where clap's usage line would be misleading.
impl From<clap::Error> for Failure {
    fn from(error: clap::Error) -> Self {
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.starts_with("Usage:"));
        Self::input(lines.map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"))
    }
}

/// An `input` error always exits with 2. An `either` error exits with 3 if it says that something is unreachable.
macro_rules! from_errors {
    (input: $($input:ty),*; either: $($either:ty),*) => {
        $(impl From<$input> for Failure {
            fn from(error: $input) -> Self {
                Self::input(error)
            }
        })*
        $(impl From<$either> for Failure {
            fn from(error: $either) -> Self {
                Self { message: error.to_string(), unreachable: error.is_unreachable() }
            }
        })*
    };
}

from_errors! {
    input: std::io::Error, spanfuzz_instrument::Error, spanfuzz_store::Error, spanfuzz_import::Error;
    either: spanfuzz_cluster::Error, spanfuzz_supervisor::Error, spanfuzz_executor::Error, spanfuzz_transport::Error
}
