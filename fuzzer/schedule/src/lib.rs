//! Where to spend time. Pure maths: nothing here knows of seeds, requests or clocks.

mod exp3;
mod gain;
mod sum_tree;

pub use exp3::{Draw, Exp3};
pub use gain::Gain;
