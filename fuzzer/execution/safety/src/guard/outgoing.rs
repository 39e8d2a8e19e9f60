//! The rules for the values of a write that hold on a disposable system too.

use spanfuzz_api::shape::typed_like;
use spanfuzz_api::{Effect, OperationInfo, User};
use spanfuzz_ir::{Mark, Part, Step, Value};

use super::draft::Edit;
use super::review::{Violation, require};
use crate::input::Input;
use crate::permissions::{Fact, SeedPermissions};
use crate::pin::Pin;
use crate::reason::Reason;
use crate::recipients::{phone_digits, reserved_phone, without_addresses};
use crate::scan::Origin;

/// Checks that a write does not fall back to a recorded value, which may name somebody else's object by now. Only a
/// plain field of a request from a schema may, since its value was never recorded.
pub fn require_resolved(step: &Step, operation: &OperationInfo, inputs: &[Input]) -> Result<(), Violation> {
    let may_fall_back = |input: &Input| {
        step.recorded_status == 0 && input.part != Part::Path && operation.effect != Effect::Delete
    };
    let is_resolved = |input: &Input| !matches!(input.origin, Origin::Unresolved(_)) || may_fall_back(input);
    require(inputs.iter().all(is_resolved), Reason::Unresolved, "one of its references was not resolved")
}

/// Keeps mail and text messages from strangers.
pub struct Recipients<'a> {
    pub permissions: &'a SeedPermissions,
    pub pins: &'a [Pin],
    pub user: &'a User,
    pub operation: &'a OperationInfo,
    pub nonce: u64,
}

impl Recipients<'_> {
    /// Returns the edits that replace each address and number that no seed writes to.
    pub fn edits(&self, inputs: &[Input]) -> Result<Vec<Edit>, Violation> {
        let mut edits = Vec::new();
        for input in inputs {
            let Some(value) = self.replacement(input) else { continue };
            let detail = "it has a recipient that no seed has";
            let violation = Violation { reason: Reason::Recipient, detail };
            let Some(position) = input.position() else { return Err(violation) };
            // Another address in the path would name another object.
            if input.part == Part::Path {
                return Err(violation);
            }
            edits.push(Edit { position: position.into(), value: Some(value), detail });
        }
        Ok(edits)
    }

    fn replacement(&self, input: &Input) -> Option<Value> {
        let is_allowed = |recipient: &[u8]| {
            self.permissions.contains(Fact::Recipient(recipient)) || self.user.is_named_by(recipient, None)
        };
        if matches!(input.value, Value::Null | Value::Bool(_)) {
            return None;
        }
        let pin = input.key.and_then(|key| key.pin);
        if pin.is_some_and(|pin| self.pins[pin].value.is_some()) {
            return None;
        }
        // A fresh address has the domain of its recorded form, and a name that nobody has.
        let is_fresh = input.origin == Origin::Fresh;
        let text = if is_fresh { input.recorded.bytes() } else { input.value.bytes() };
        if let Some(replaced) = without_addresses(&text, is_allowed) {
            return Some(Value::text(replaced).marked(Mark::Fresh));
        }

        let is_phone_field = input.key.is_some_and(|key| key.is_phone)
            || self.permissions.contains(Fact::PhoneField(self.operation, input.place));
        let text = input.value.bytes();
        let digits = phone_digits(&text, is_phone_field)?;
        if !is_fresh && is_allowed(&digits) {
            return None;
        }
        Some(typed_like(&input.value, &reserved_phone(&text, self.nonce)))
    }
}
