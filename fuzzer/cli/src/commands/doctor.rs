//! `spanfuzz doctor`: checks a set-up, and exits with 3 if any check fails.

use std::process::ExitCode;

use spanfuzz_executor::Runtime;

use crate::failure::{Failure, Outcome};
use crate::seeds::Seeds;
use crate::settings::Flags;
use crate::terminal::count;
use crate::{Extensions, diagnosis, plan};

pub fn run(flags: &Flags, extensions: &Extensions) -> Outcome {
    let settings = flags.load(extensions)?;
    let setup = plan::setup(&settings, extensions)?;
    let mut seeds = Seeds::load(&settings, &setup)?;
    seeds.detect_base_path(&settings, &setup)?;
    let Seeds { mut sequences, descriptions } = seeds;
    for description in descriptions {
        sequences.extend(description.seeds(&sequences));
    }
    match Runtime::new()?.block_on(diagnosis::run(setup, &sequences))? {
        0 => Ok(ExitCode::SUCCESS),
        failed => Err(Failure::unreachable(format!("{} failed", count(failed, "check")))),
    }
}
