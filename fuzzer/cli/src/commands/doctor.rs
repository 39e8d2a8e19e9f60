//! `spanfuzz doctor`: checks a set-up, and exits with 3 if any check fails.

use std::process::ExitCode;

use spanfuzz_executor::Runtime;

use crate::failure::{Failure, Outcome};
use crate::seeds::Seeds;
use crate::settings::Flags;
use crate::terminal::count;
use crate::visit::Visit;
use crate::{Extensions, diagnosis, model, plan};

pub fn run(flags: &Flags, extensions: &Extensions) -> Outcome {
    let settings = flags.load(extensions)?;
    let setup = plan::setup(&settings, extensions)?;
    let mut seeds = Seeds::load(&settings, &setup)?;
    seeds.detect_base_path(&settings, &setup)?;
    let mut model = model::build(&settings, &mut seeds, model::stored(&settings.campaign.out)?.as_ref())?;
    let generated: Vec<_> = seeds.descriptions.iter().flat_map(|it| it.seeds(&seeds.sequences)).collect();
    model.add_operations(generated.iter().flat_map(|seed| &seed.steps).map(|step| &*step.operation));
    let visit = Visit::of_seeds(&settings, setup, model, &seeds)?;
    let sequences = [seeds.sequences, generated].concat();
    match Runtime::new()?.block_on(diagnosis::run(&visit, &sequences))? {
        0 => Ok(ExitCode::SUCCESS),
        failed => Err(Failure::unreachable(format!("{} failed", count(failed, "check")))),
    }
}
