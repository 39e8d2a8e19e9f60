//! `spanfuzz rules`: sends the seeds once, and proposes consistency rules that their payloads satisfy.

use std::process::ExitCode;

use spanfuzz_executor::{Execute, Executor, Runtime, TraceFlags};
use spanfuzz_oracle::Proposal;

use crate::failure::{Failure, Outcome};
use crate::settings::Flags;
use crate::terminal::{count, say, tell};
use crate::visit::Visit;
use crate::{Extensions, plan};

/// At most this many seeds are sent.
const MAX_SEEDS: usize = 500;

pub fn run(flags: &Flags, extensions: &Extensions) -> Outcome {
    let settings = flags.load(extensions)?;
    let setup = plan::setup(&settings, extensions)?;
    // Duplicates are kept, because the same request with other values shows which fields vary together.
    let (visit, mut seeds) = Visit::of_files(&settings, setup, &settings.campaign.seeds)?;
    if seeds.is_empty() {
        return Err(Failure::input("there are no seeds to learn from\nGive recorded traffic with --seeds."));
    }
    seeds.truncate(MAX_SEEDS);

    Runtime::new()?.block_on(async {
        let executor = Executor::unbounded(&visit.setup).await?;
        let mut runs = Vec::new();
        for seed in &seeds {
            let flags = TraceFlags { payloads: true, ..TraceFlags::default() };
            runs.push(executor.execute_with_flags(seed, flags).await);
            for notice in executor.take_notices() {
                tell!("note: {notice}");
            }
            executor.check_reachable().await?;
        }
        let proposals = spanfuzz_oracle::propose(&runs, &executor.agents().edges().borrow());
        for Proposal { support, toml } in &proposals {
            let toml = runs.iter().fold(toml.clone(), |text, run| executor.redact(&text, run));
            say!("# It held for {}.\n{toml}", count(*support, "record"));
        }
        let exchanges = || runs.iter().flat_map(|run| &run.exchanges);
        if exchanges().flat_map(|exchange| &exchange.trace.spans).all(|span| span.payloads.is_empty()) {
            tell!("note: no agent reported a payload, so only the target's own responses were compared");
        }
        let next =
            if proposals.is_empty() { "" } else { "; copy the ones that must always hold to spanfuzz.toml" };
        tell!("{} from {}{next}", count(proposals.len(), "rule"), count(exchanges().count(), "request"));
        visit.finish(executor).await;
        Ok(ExitCode::SUCCESS)
    })
}
