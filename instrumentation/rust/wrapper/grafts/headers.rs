//! How a library's headers reach the agent, which depends on no crate.
//!
//! The agent and each graft compile their own copy of this trait, with the same compiler, so the copies have one vtable layout.

/// Names are in lower case.
pub trait Headers {
    /// Returns the value of the header with this name that comes after `skipped` others.
    fn value(&self, name: &'static str, skipped: usize) -> Option<&[u8]>;
    /// Replaces every header with this name.
    fn set(&mut self, name: &'static str, value: &[u8]);
    fn delete(&mut self, name: &'static str);
}
