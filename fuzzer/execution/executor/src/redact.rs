//! Builds the redactor that knows a setup's credentials and pins.

use spanfuzz_redact::PinnedValue;
pub use spanfuzz_redact::Redactor;
use spanfuzz_session::Session;

use crate::error::Error;
use crate::setup::Setup;

/// Once the references to a response are resolved, only this much of its body is kept.
pub const MAX_KEPT_BODY: usize = 16 << 10;

/// The redactor also knows every token that the session obtains later.
pub fn for_session(session: &Session, setup: &Setup) -> Redactor {
    let mut pins = Vec::new();
    for pin in setup.safety.pins.clone() {
        if let Some(value) = pin.value().cloned() {
            let name = pin.name.clone();
            let locate = Box::new(move |operation: &_, request: &_| pin.positions(operation, request));
            pins.push(PinnedValue { name, value, locate });
        }
    }
    Redactor::new(session.secrets().clone(), pins)
}

impl Setup {
    /// Returns a redactor for a command that does not log in.
    pub fn redactor(&self) -> Result<Redactor, Error> {
        let session = Session::new(&self.session, self.target.url(), self.target.tls().clone())?;
        Ok(for_session(&session, self))
    }
}
