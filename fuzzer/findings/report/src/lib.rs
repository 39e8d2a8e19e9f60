//! Renders findings and coverage for people and for other tools.

mod checkout;
pub mod har;
pub mod html;
pub mod junit;
pub mod lcov;
pub mod sarif;
pub mod script;
pub mod text;

pub use checkout::{Checkout, SourceLine};
