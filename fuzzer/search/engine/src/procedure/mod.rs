//! Experiments that take several runs. Each is an `async fn` over any executor, so many can share the window.
//!
//! A procedure that returns `None` was interrupted, and has learned nothing about its sequence.

pub mod anonymise;
pub mod bind;
pub mod leftovers;
pub mod minimise;
pub mod prime;
pub mod reduce;
pub mod reproduce;
pub mod stable;
#[cfg(test)]
mod tests;
pub mod triage;
mod unique;
