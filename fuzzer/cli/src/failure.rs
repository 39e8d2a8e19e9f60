//! How a command ends.

use std::fmt::Display;
use std::process::ExitCode;

use crate::terminal::{indented, tell};

pub type Outcome = Result<ExitCode, Failure>;

/// The exit code of a command that did its job.
pub fn found(anything: bool) -> Outcome {
    Ok(ExitCode::from(u8::from(anything)))
}

/// The first line of the message is the cause. Any further lines are the fix.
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

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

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
