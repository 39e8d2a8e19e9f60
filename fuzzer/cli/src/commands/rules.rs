//! `spanfuzz rules`.

use std::process::ExitCode;

use spanfuzz_executor::{Execute, Executor, Runtime, TraceFlags};
use spanfuzz_import::Options;
use spanfuzz_oracle::Proposal;

use super::import;
use crate::failure::{Failure, Outcome};
use crate::settings::Settings;
use crate::terminal::{count, say, tell};

/// Further seeds are not sent.
const MAX_SEEDS: usize = 500;

pub fn run(settings: Settings) -> Outcome {
    let settings = settings.with_config()?;
    let setup = settings.setup()?;
    // Seeds that only repeat others with new values are what shows that two fields go together.
    let mut seeds = import::seeds(&settings.seeds, &Options { keep_all: true })?;
    if seeds.is_empty() {
        return Err(Failure::input("there are no seeds to learn from\nGive recorded traffic with --seeds."));
    }
    seeds.truncate(MAX_SEEDS);

    Runtime::new()?.block_on(async {
        let system = Executor::unbounded(&setup).await?;
        let mut runs = Vec::new();
        for seed in &seeds {
            runs.push(
                system.execute_asking(seed, TraceFlags { payloads: true, ..TraceFlags::default() }).await,
            );
            system.take_news().iter().for_each(|news| tell!("note: {news}"));
            system.reach().await?;
        }
        let proposals = spanfuzz_oracle::propose(&runs, &system.agents().edges().borrow());
        for Proposal { support, toml } in &proposals {
            let toml = runs.iter().fold(toml.clone(), |text, run| system.redact(&text, run));
            say!("# It held for {}.\n{toml}", count(*support, "record"));
        }
        let exchanges = || runs.iter().flat_map(|run| &run.exchanges);
        if exchanges().flat_map(|exchange| &exchange.trace.spans).all(|span| span.payloads.is_empty()) {
            tell!("note: no agent reported a payload, so only the target's own answers were compared");
        }
        let next =
            if proposals.is_empty() { "" } else { "; copy those that must always hold to spanfuzz.toml" };
        tell!("{} from {}{next}", count(proposals.len(), "rule"), count(exchanges().count(), "request"));
        Ok(ExitCode::SUCCESS)
    })
}
