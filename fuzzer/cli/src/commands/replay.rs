//! `spanfuzz replay`: one finding, or a folder of them as a regression suite.

use std::path::{Path, PathBuf};

use spanfuzz_executor::{Executor, Runtime};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Finding, Severity};
use spanfuzz_oracle::{Checks, kind};
use spanfuzz_session::is_second_users;
use spanfuzz_store::{read_finding, read_stored};
use spanfuzz_supervisor::{Replayer, Verdict};

use super::show::finding_folder;
use crate::failure::{Failure, Outcome, found};
use crate::settings::Settings;
use crate::terminal::{count, indented, say};

#[derive(clap::Args)]
pub struct Arguments {
    /// A finding's folder, a folder of those, or a campaign's out folder
    finding: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(Arguments { finding: path, settings }: Arguments) -> Outcome {
    let folder = finding_folder(&path);
    let listed = finding_folders(folder);
    let mut cases = Vec::new();
    for folder in listed.as_deref().unwrap_or(&[folder.into()]) {
        cases.push((read_finding(folder)?, read_stored::<Sequence>(&folder.join("sequence"))?));
    }
    // A finding holds its steps as they were let through.
    let mut settings = Settings { disposable: true, ..settings }.with_config()?;
    let setup = settings.setup()?;
    if cases.iter().any(|(finding, _)| finding.kind == kind::SCHEMA) {
        settings.load_seeds(&setup)?;
        settings.detect_base_path(&setup)?;
    }
    // A finding says which check found it.
    let checks = Checks::new(cases.iter().filter_map(|(finding, _)| finding.kind.parse().ok()));
    let oracles = settings.oracles()?.with_checks(checks.against(settings.descriptions));

    Runtime::new()?.block_on(async {
        let system = Executor::unbounded(&setup).await?;
        let court = Replayer { system: &system, setup: &setup, oracles: &oracles };
        match &cases[..] {
            [(finding, sequence)] if listed.is_none() => one(&court, finding, sequence).await,
            _ => suite(&court, cases).await,
        }
    })
}

/// The findings in a folder. Nothing if it is itself one, or is no such folder.
fn finding_folders(folder: &Path) -> Option<Vec<PathBuf>> {
    let is_out_folder = folder.join("summary.json").is_file() || folder.join("findings").is_dir();
    let inner = if is_out_folder { folder.join("findings") } else { folder.into() };
    let entries = std::fs::read_dir(inner).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<PathBuf> = entries.filter(|entry| entry.join("finding.json").is_file()).collect();
    folders.sort();
    (is_out_folder || !folders.is_empty() || folder.is_dir() && folder.ends_with("findings"))
        .then_some(folders)
}

async fn one(court: &Replayer<'_>, finding: &Finding, sequence: &Sequence) -> Outcome {
    let run = court.send(finding, sequence).await;
    for (number, exchange) in (1..).zip(&run.exchanges) {
        let sender = if is_second_users(&exchange.step) { ", as the second user" } else { "" };
        say!("{number}. {}{sender} -> {}", exchange.step.operation, exchange.outcome_text(0));
    }
    match court.judge(finding, sequence, &run).await? {
        Verdict::Fails(evidence) => {
            say!("it still fails: {}", indented(&court.system.redact(&evidence, &run), 2));
            return found(true);
        }
        Verdict::Passes => say!("it no longer fails"),
        Verdict::Silenced => say!("it still fails, but is silenced"),
        Verdict::Unseen => say!(
            "it no longer fails, as far as its answers show\n\
                 The fault was inside {}. Only its agent can see it: give --agent.",
            finding.service
        ),
        Verdict::Untried(why) => return Err(Failure::input(why)),
    }
    found(false)
}

async fn suite(court: &Replayer<'_>, mut cases: Vec<(Finding, Sequence)>) -> Outcome {
    cases.retain(|(finding, _)| finding.severity > Severity::Note);
    cases.sort_by_key(|(finding, _)| Replayer::order(finding));
    let (mut failing, mut passing, mut unseen, mut untried) = (0, 0, 0, 0);
    for (finding, sequence) in &cases {
        let verdict = match court.judge(finding, sequence, &court.send(finding, sequence).await).await {
            Err(_) if failing > 0 => Verdict::Untried("the target is down".into()),
            verdict => verdict?,
        };
        let (word, tally, why) = match &verdict {
            Verdict::Fails(_) => ("FAILS", &mut failing, ""),
            Verdict::Passes => ("ok", &mut passing, ""),
            Verdict::Silenced => ("ok", &mut passing, "silenced"),
            Verdict::Unseen => ("?", &mut unseen, "only an agent can see it: give --agent"),
            Verdict::Untried(why) => ("?", &mut untried, why.lines().next().unwrap_or_default()),
        };
        *tally += 1;
        let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
        say!("{word:5}  {}  {} in {}, {}{why}", finding.id, finding.kind, finding.service, finding.operation);
    }
    let unknown =
        if unseen + untried > 0 { format!(", {} unknown", unseen + untried) } else { String::new() };
    say!("{}: {failing} still failing, {passing} ok{unknown}", count(cases.len(), "finding"));
    if failing == 0 && untried > 0 {
        return Err(Failure::input(format!(
            "{} could not be tried\nReplay one by itself to see the fix.",
            count(untried, "finding")
        )));
    }
    found(failing > 0)
}
