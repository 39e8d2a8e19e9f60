//! The whole engine, over a fake backend.

mod evaluation;
pub mod fake;
mod fuzzing;
mod stock_libafl;
