//! `--dry-run`: the requests that a run starts from, and what the guard makes of each.

use std::process::ExitCode;

use spanfuzz_api::Model;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Sequence, Step};
use spanfuzz_observation::Entry;
use spanfuzz_safety::{Guard, Verdict, Visit};
use spanfuzz_store::read_stored;
use spanfuzz_supervisor::Plan;

use crate::failure::Outcome;
use crate::terminal::{count, indented, say};

pub fn show(plan: &Plan) -> Outcome {
    let mut model = Model::clone(&plan.setup.safety.model);
    let described = plan.descriptions.iter().flat_map(|it| it.seeds_by(&plan.seeds, &mut model));
    let mut sequences: Vec<Sequence> = plan.seeds.iter().cloned().chain(described).collect();
    for file in plan.out.join("corpus").read_dir().into_iter().flatten().flatten() {
        sequences.extend(read_stored::<Entry>(&file.path()).map(|entry| entry.sequence));
    }
    let (guard, mut sent, mut withheld) = (Guard::new(&plan.setup.safety), 0, 0);
    for (number, sequence) in (1..).zip(&sequences) {
        say!("sequence {number}");
        let mut visit = Visit::rehearsal();
        for step in &sequence.steps {
            match rehearse(plan, &guard, &mut visit, step) {
                Ok(request) => {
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
        "\nA run would send {} and withhold {withheld}, then go on with their mutants. Nothing was sent.",
        count(sent, "request")
    );
    Ok(ExitCode::SUCCESS)
}

/// The request as text, or why it is not sent.
fn rehearse(plan: &Plan, guard: &Guard, visit: &mut Visit, step: &Step) -> Result<String, &'static str> {
    if !plan.setup.exclusions.allow(&step.operation, &Request::from_tree(&step.request)) {
        return Err("--exclude or --include leaves it out");
    }
    let step = match guard.admit(visit, step, &step.request) {
        Verdict::Send => step.clone(),
        Verdict::Amend(step) => {
            guard.accept(visit, &step, &step.request);
            step
        }
        Verdict::Withhold(reason) => return Err(reason.why()),
    };
    guard.assume_success(visit, &step);
    Ok(Request::shown(&step.request).wire_for(step.protocol))
}
