//! The whole engine, over a fake backend.

pub mod fake;
mod fuzzing;
mod stock_libafl;
