//! `spanfuzz replay`: replays one finding, or a folder of them as a regression suite.

use std::path::{Path, PathBuf};

use spanfuzz_executor::{Executor, Runtime};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Finding, FindingKind, Severity};
use spanfuzz_session::is_second_user;
use spanfuzz_store::{read_finding, read_stored};
use spanfuzz_supervisor::{Replayer, Verdict};

use super::show::finding_folder;
use crate::failure::{Failure, Outcome, found};
use crate::seeds::Seeds;
use crate::settings::Flags;
use crate::terminal::{count, indented, say};
use crate::{Extensions, plan};

#[derive(clap::Args)]
pub struct Arguments {
    /// A finding's folder, a folder of findings, or a campaign's out folder
    finding: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

struct Case {
    finding: Finding,
    sequence: Sequence,
}

pub fn run(Arguments { finding: path, flags }: Arguments, extensions: &Extensions) -> Outcome {
    let folder = finding_folder(&path);
    let listed = finding_folders(folder);
    let mut cases = Vec::new();
    for folder in listed.as_deref().unwrap_or(&[folder.into()]) {
        cases.push(Case { finding: read_finding(folder)?, sequence: read_stored(&folder.join("sequence"))? });
    }
    let mut settings = flags.load(extensions)?;
    // The guard already allowed these steps in the run that found them.
    settings.safety.disposable = true;
    let setup = plan::setup(&settings, extensions)?;
    let mut seeds = Seeds::default();
    if cases.iter().any(|case| case.finding.kind == FindingKind::Schema) {
        seeds = Seeds::load(&settings, &setup)?;
        seeds.detect_base_path(&settings, &setup)?;
    }
    let mut oracles = settings.oracles.build(&settings.tables, &seeds.descriptions, extensions)?;
    for case in &cases {
        oracles.enable(&case.finding.kind);
    }

    Runtime::new()?.block_on(async {
        let executor = Executor::unbounded(&setup).await?;
        let replayer = Replayer { executor: &executor, setup: &setup, oracles: &oracles };
        match &cases[..] {
            [case] if listed.is_none() => replay_one(&replayer, case).await,
            _ => replay_suite(&replayer, cases).await,
        }
    })
}

/// Lists the findings in a folder. Returns `None` if it is not a folder of findings, as when it is a finding itself.
fn finding_folders(folder: &Path) -> Option<Vec<PathBuf>> {
    let is_out_folder = folder.join("summary.json").is_file() || folder.join("findings").is_dir();
    let inner = if is_out_folder { folder.join("findings") } else { folder.into() };
    let entries = std::fs::read_dir(inner).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut folders: Vec<PathBuf> = entries.filter(|entry| entry.join("finding.json").is_file()).collect();
    folders.sort();
    let is_findings_folder = folder.is_dir() && folder.ends_with("findings");
    if is_out_folder || is_findings_folder || !folders.is_empty() { Some(folders) } else { None }
}

async fn replay_one(replayer: &Replayer<'_>, Case { finding, sequence }: &Case) -> Outcome {
    let run = replayer.send(finding, sequence).await;
    for (number, exchange) in (1..).zip(&run.exchanges) {
        let sender = if is_second_user(&exchange.step) { ", as the second user" } else { "" };
        say!("{number}. {}{sender} -> {}", exchange.step.operation, exchange.outcome_text(0));
    }
    match replayer.judge(finding, sequence, &run).await? {
        Verdict::Fails(evidence) => {
            say!("it still fails: {}", indented(&replayer.executor.redact(&evidence, &run), 2));
            return found(true);
        }
        Verdict::Passes => say!("it no longer fails"),
        Verdict::Silenced => say!("it still fails, but is silenced"),
        Verdict::NeedsAgent => say!(
            "it no longer fails, as far as its responses show\n\
                 The fault was inside {}. Only its agent can see it: give --agent.",
            finding.service
        ),
        Verdict::Inconclusive(why) => return Err(Failure::input(why)),
    }
    found(false)
}

async fn replay_suite(replayer: &Replayer<'_>, mut cases: Vec<Case>) -> Outcome {
    cases.retain(|case| case.finding.severity > Severity::Note);
    cases.sort_by_key(|case| Replayer::order(&case.finding));
    let [mut failing, mut passing, mut unseen, mut untried] = [0; 4];
    for Case { finding, sequence } in &cases {
        let verdict = match replayer.judge(finding, sequence, &replayer.send(finding, sequence).await).await {
            Err(_) if failing > 0 => Verdict::Inconclusive("the target is down".into()),
            verdict => verdict?,
        };
        let (word, tally, why) = match &verdict {
            Verdict::Fails(_) => ("FAILS", &mut failing, ""),
            Verdict::Passes => ("ok", &mut passing, ""),
            Verdict::Silenced => ("ok", &mut passing, "silenced"),
            Verdict::NeedsAgent => ("?", &mut unseen, "only an agent can see it: give --agent"),
            Verdict::Inconclusive(why) => ("?", &mut untried, why.lines().next().unwrap_or_default()),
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
            "{} could not be tried\nReplay a single finding to see how to fix this.",
            count(untried, "finding")
        )));
    }
    found(failing > 0)
}
