//! The whole engine, over a fake backend.

mod confirmation;
mod evaluation;
pub mod fake;
mod fuzzing;
mod stock_libafl;
