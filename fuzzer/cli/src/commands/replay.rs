//! `spanfuzz replay`.

use std::path::PathBuf;

use spanfuzz_execute::{Execute, Executor, Runtime};
use spanfuzz_ir::Sequence;
use spanfuzz_report::{read_finding, read_stored};

use super::show::finding_folder;
use crate::failure::{Failure, Outcome, found};
use crate::settings::Settings;
use crate::terminal::{indented, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// The finding's folder
    finding: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Arguments { finding, settings }: Arguments) -> Outcome {
    let folder = finding_folder(&finding);
    let finding = read_finding(folder)?;
    let sequence: Sequence = read_stored(&folder.join("sequence"))?;
    let setup = settings.with_config()?.setup()?;

    Runtime::new()?.block_on(async {
        let system = Executor::unbounded(&setup).await?;
        let run = system.execute(&sequence).await;
        for (number, exchange) in (1..).zip(&run.exchanges) {
            say!("{number}. {} -> {}", exchange.step.operation, exchange.outcome_text(0));
        }
        let faults = spanfuzz_oracle::faults(&run, &system.agents().edges().borrow());
        let fault = faults
            .iter()
            .find(|fault| *fault.operation == finding.operation)
            .map(|fault| fault.message.clone());
        let last = run.exchanges.iter().rfind(|exchange| *exchange.step.operation == finding.operation);
        // Without its agent, a panic may show only as a connection that is dropped.
        let silence = last.and_then(|exchange| exchange.answer.as_ref().err()).map(ToString::to_string);
        if let Some(evidence) = fault.or(silence) {
            say!("it still fails: {}", indented(&system.redact(&evidence, &run), 2));
            return found(true);
        }
        system.reach().await?;
        if last.is_none() {
            return Err(Failure::input(format!(
                "{} was not sent\nCheck --exclude and the rules.",
                finding.operation
            )));
        }
        say!("it no longer fails");
        if setup.agents.addresses.is_empty()
            && finding.steps.last().is_some_and(|step| step.status != finding.status)
        {
            say!(
                "The fault was behind the front, in {}. Only its agent can see it: give --agent.",
                finding.service
            );
        }
        found(false)
    })
}
