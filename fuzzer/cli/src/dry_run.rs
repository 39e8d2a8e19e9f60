//! `--dry-run`: prints the requests that a run starts from, and whether the guard would send each one.

use std::process::ExitCode;

use spanfuzz_api::Model;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Sequence, Step};
use spanfuzz_observation::Entry;
use spanfuzz_safety::{Guard, RunOwnership, Verdict};
use spanfuzz_store::read_stored;
use spanfuzz_supervisor::Campaign;

use crate::failure::Outcome;
use crate::terminal::{count, indented, say};

pub fn show(campaign: &Campaign) -> Outcome {
    let mut model = Model::clone(&campaign.setup.safety.model);
    let described = campaign
        .descriptions
        .iter()
        .flat_map(|description| description.seeds_with_model(&campaign.seeds, &mut model));
    let mut sequences: Vec<Sequence> = campaign.seeds.iter().cloned().chain(described).collect();
    for file in campaign.out.join("corpus").read_dir().into_iter().flatten().flatten() {
        if let Ok(entry) = read_stored::<Entry>(&file.path()) {
            sequences.push(entry.sequence);
        }
    }
    let guard = Guard::new(&campaign.setup.safety);
    let redactor = campaign.setup.redactor()?;
    let mut sent = 0;
    let mut withheld = 0;
    for (number, sequence) in (1..).zip(&sequences) {
        say!("sequence {number}");
        let mut ownership = RunOwnership::dry_run();
        for step in &redactor.restore(sequence).steps {
            match rehearse(campaign, &guard, &mut ownership, step) {
                Ok(step) => {
                    let request = redactor.show(&step);
                    sent += 1;
                    say!("  {}", indented(request.replace('\r', "").trim_end(), 4));
                }
                Err(why) => {
                    withheld += 1;
                    say!("  withheld: {}, since {why}", step.operation);
                }
            }
        }
    }
    say!(
        "\nA run would send {} and withhold {withheld}, and then continue with their mutants. Nothing was sent.",
        count(sent, "request")
    );
    Ok(ExitCode::SUCCESS)
}

/// Returns the step as it would be sent, or the reason why it would be withheld.
fn rehearse(
    campaign: &Campaign,
    guard: &Guard,
    ownership: &mut RunOwnership,
    step: &Step,
) -> Result<Step, &'static str> {
    if !campaign.setup.exclusions.allows(&step.operation, &Request::from_tree(&step.request)) {
        return Err("--exclude or --include leaves it out");
    }
    let step = match guard.admit(ownership, step, &step.request) {
        Verdict::Send => step.clone(),
        Verdict::Amend(step) => {
            guard.accept(ownership, &step, &step.request);
            step
        }
        Verdict::Withhold(reason) => return Err(reason.why()),
    };
    guard.assume_success(ownership, &step);
    Ok(step)
}
