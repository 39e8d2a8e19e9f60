//! `spanfuzz rules`.

use crate::failure::{Failure, Outcome};

#[derive(clap::Args)]
pub struct Arguments {}

pub fn run(_: Arguments) -> Outcome {
    Err(Failure::input("this command is not built yet"))
}
