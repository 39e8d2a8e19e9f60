//! `spanfuzz replay`: replays one finding, or a folder of them as a regression suite.

use std::path::{Path, PathBuf};

use spanfuzz_executor::{Executor, Runtime, Setup};
use spanfuzz_ir::Sequence;
use spanfuzz_observation::text::truncate;
use spanfuzz_observation::{Finding, FindingKind, Severity};
use spanfuzz_safety::Trust;
use spanfuzz_session::is_second_user;
use spanfuzz_store::{Saved, read_finding, read_stored};
use spanfuzz_supervisor::{Controls, Replay, Replayer, Verdict};

use super::show::finding_folder;
use crate::failure::{Failure, Outcome, found};
use crate::permissions;
use crate::seeds::Seeds;
use crate::settings::{Flags, Settings};
use crate::terminal::{count, indented, say, tell};
use crate::visit::Visit;
use crate::{Extensions, model, plan};

const MAX_HEADLINE: usize = 120;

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
    let folders = listed.clone().unwrap_or_else(|| vec![folder.into()]);
    let mut cases = Vec::new();
    for folder in &folders {
        cases.push(Case { finding: read_finding(folder)?, sequence: read_stored(&folder.join("sequence"))? });
    }
    let campaign = folders.first().and_then(|folder| campaign_of(folder));

    let settings = flags.load(extensions)?;
    let setup = plan::setup(&settings, extensions)?;
    let mut seeds = Seeds::default();
    let has_schema_finding = cases.iter().any(|case| case.finding.kind == FindingKind::Schema);
    if !settings.campaign.seeds.is_empty() && (flags.has("seeds") || campaign.is_none() || has_schema_finding)
    {
        seeds = Seeds::load(&settings, &setup)?;
        seeds.detect_base_path(&settings, &setup)?;
    }
    let mut oracles = settings.oracles.build(&settings.tables, &seeds.descriptions, extensions)?;
    for case in &cases {
        oracles.enable(&case.finding.kind);
    }
    let visit = guarded_visit(&settings, setup, campaign.as_deref(), &mut seeds, &cases)?;
    let mut controls = Controls::default();
    if let Some(out) = &campaign {
        controls.add_campaign(&Saved::read(out)?);
    }
    controls.add_recorded(&seeds.sequences);

    Runtime::new()?.block_on(async {
        let executor = Executor::unbounded(&visit.setup).await.map_err(inconclusive)?;
        executor.add_seeds(&seeds.sequences);
        let replayer =
            Replayer { executor: &executor, setup: &visit.setup, oracles: &oracles, controls: &controls };
        let outcome = match &cases[..] {
            [case] if listed.is_none() => replay_one(&replayer, case).await,
            _ => replay_suite(&replayer, cases).await,
        };
        visit.finish(executor).await;
        outcome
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

/// Returns the out folder that a finding is in, unless it has been copied elsewhere.
fn campaign_of(finding: &Path) -> Option<PathBuf> {
    let finding = finding.canonicalize().ok()?;
    let out = finding.parent()?.parent()?;
    out.join("corpus").is_dir().then(|| out.into())
}

/// A finding may repeat the steps that the guard has let through when it was found. Any other finding has only the
/// permissions of its campaign or of the seeds. Without those, it may read, create, and change what it has created.
fn guarded_visit(
    settings: &Settings,
    setup: Setup,
    campaign: Option<&Path>,
    seeds: &mut Seeds,
    cases: &[Case],
) -> Result<Visit, Failure> {
    let knowledge = campaign.map(model::stored).transpose()?.flatten();
    let steps = cases.iter().flat_map(|case| &case.sequence.steps);
    let operations: Vec<String> =
        seeds.described().chain(steps.map(|step| &*step.operation)).map(String::from).collect();
    let operations = || operations.iter().map(String::as_str);
    let model = model::partial(settings, operations(), &seeds.sequences, knowledge.as_ref())?;
    for seed in &mut seeds.sequences {
        model.name_steps(seed);
    }
    let pins = &setup.safety.pins;
    let stored = campaign.and_then(|out| permissions::stored(out, pins, &model));
    let mut permissions = stored.unwrap_or_else(|| permissions::of_seeds(seeds, operations(), pins, &model));
    for case in cases.iter().filter(|case| case.finding.needs_disposable == Some(false)) {
        permissions.add_sequences(std::slice::from_ref(&case.sequence), Trust::Replayed, pins, &model);
    }
    Visit::new(settings, setup, model, permissions)
}

fn inconclusive(why: impl std::fmt::Display) -> Failure {
    Failure::input(format!("the replay is inconclusive: {why}"))
}

async fn replay_case(replayer: &Replayer<'_>, case: &Case) -> Replay {
    let replay = replayer.replay(&case.finding, &case.sequence).await;
    for notice in replayer.executor.take_notices() {
        tell!("note: {notice}");
    }
    replay
}

async fn replay_one(replayer: &Replayer<'_>, case: &Case) -> Outcome {
    let Replay { run, verdict, .. } = replay_case(replayer, case).await;
    for (number, step) in (1..).zip(&case.sequence.steps) {
        let sender = if is_second_user(step) { ", as the second user" } else { "" };
        let outcome = run.exchange(step.id).map_or("not sent".into(), |exchange| exchange.outcome_text(0));
        say!("{number}. {}{sender} -> {outcome}", step.operation);
    }
    let shown = |text: &str| indented(&replayer.executor.redact(text, &run), 2);
    match &verdict {
        Verdict::Fails(evidence) => say!("it still fails: {}", shown(evidence)),
        Verdict::FailsDifferently(evidence) => say!("it fails with a different fault, {}", shown(evidence)),
        Verdict::Passes => say!("it no longer fails"),
        Verdict::Silenced => say!("it still fails, but is silenced"),
        Verdict::Inconclusive(why) => return Err(inconclusive(replayer.executor.redact(why, &run))),
    }
    found(matches!(verdict, Verdict::Fails(_) | Verdict::FailsDifferently(_)))
}

async fn replay_suite(replayer: &Replayer<'_>, mut cases: Vec<Case>) -> Outcome {
    cases.retain(|case| case.finding.severity > Severity::Note);
    cases.sort_by_key(|case| Replayer::order(&case.finding));
    let [mut failing, mut different, mut passing, mut unjudged] = [0; 4];
    for case in &cases {
        let Replay { run, verdict, .. } = replay_case(replayer, case).await;
        let shown = |text: &str| replayer.executor.redact(text, &run);
        let (word, tally, remark) = match &verdict {
            Verdict::Fails(_) => ("FAILS", &mut failing, String::new()),
            Verdict::FailsDifferently(evidence) => {
                let headline = truncate(shown(evidence).lines().next().unwrap_or_default(), MAX_HEADLINE);
                ("OTHER", &mut different, format!("\na different fault, {headline}"))
            }
            Verdict::Passes => ("ok", &mut passing, String::new()),
            Verdict::Silenced => ("ok", &mut passing, " (silenced)".into()),
            Verdict::Inconclusive(why) => ("?", &mut unjudged, format!("\n{}", shown(why))),
        };
        *tally += 1;
        let Finding { id, kind, service, operation, .. } = &case.finding;
        say!("{word:5}  {id}  {kind} in {service}, {operation}{}", indented(&remark, 7));
    }

    let mut totals = format!("{}: {failing} still failing, {passing} ok", count(cases.len(), "finding"));
    if different > 0 {
        totals += &format!(", {different} with a different fault");
    }
    if unjudged > 0 {
        totals += &format!(", {unjudged} inconclusive");
    }
    say!("{totals}");
    if failing + different == 0 && unjudged > 0 {
        return Err(inconclusive(format!("{} could not be judged", count(unjudged, "finding"))));
    }
    found(failing + different > 0)
}
