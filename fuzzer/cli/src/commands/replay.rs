//! `spanfuzz replay`: one finding, or a folder of them as a regression suite.

use std::path::{Path, PathBuf};
use std::time::Duration;

use spanfuzz_execute::{Exchange, Execute, Executor, Observation, Runtime, Setup};
use spanfuzz_ir::http::was_handled;
use spanfuzz_ir::{Sequence, Severity};
use spanfuzz_oracle::{Checks, Fault, Oracles, kind, time_limit_in};
use spanfuzz_report::{Finding, read_finding, read_stored};
use spanfuzz_session::is_second_users;

use super::show::finding_folder;
use crate::failure::{Failure, Outcome, found};
use crate::settings::Settings;
use crate::terminal::{count, indented, say};

/// A service that dies may still answer first, and take this long to close its port.
const DYING: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Arguments {
    /// A finding's folder, a folder of those, or a campaign's out folder
    finding: PathBuf,
    #[command(flatten)]
    settings: Settings,
}

enum Verdict {
    Fails(String),
    Passes,
    Silenced,
    /// Nothing showed, but only an agent could have seen it.
    Unseen,
    /// It could not be judged, for this reason. The second line is the fix.
    Untried(String),
}

pub fn run(Arguments { finding: path, settings }: Arguments) -> Outcome {
    let folder = finding_folder(&path);
    let listed = finding_folders(folder);
    let mut cases = Vec::new();
    for folder in listed.as_deref().unwrap_or(&[folder.into()]) {
        cases.push((read_finding(folder)?, read_stored::<Sequence>(&folder.join("sequence"))?));
    }
    let mut settings = settings.with_config()?;
    let setup = settings.setup()?;
    if cases.iter().any(|(finding, _)| finding.kind == kind::SCHEMA) {
        settings.load_seeds(&setup)?;
    }
    // A finding says which check found it.
    let checks = Checks::new(cases.iter().filter_map(|(finding, _)| finding.kind.parse().ok()));
    let oracles = settings.oracles()?.with_checks(checks.against(settings.descriptions));
    let replayer = Replayer { oracles, setup };

    Runtime::new()?.block_on(async {
        let system = Executor::unbounded(&replayer.setup).await?;
        match &cases[..] {
            [(finding, sequence)] if listed.is_none() => replayer.one(&system, finding, sequence).await,
            _ => replayer.suite(&system, cases).await,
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

struct Replayer {
    oracles: Oracles,
    setup: Setup,
}

impl Replayer {
    async fn one(&self, system: &Executor, finding: &Finding, sequence: &Sequence) -> Outcome {
        let run = send(system, finding, sequence).await;
        for (number, exchange) in (1..).zip(&run.exchanges) {
            let sender = if is_second_users(&exchange.step) { ", as the second user" } else { "" };
            say!("{number}. {}{sender} -> {}", exchange.step.operation, exchange.outcome_text(0));
        }
        match self.judge(system, finding, sequence, &run).await? {
            Verdict::Fails(evidence) => {
                say!("it still fails: {}", indented(&system.redact(&evidence, &run), 2));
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

    async fn suite(&self, system: &Executor, mut cases: Vec<(Finding, Sequence)>) -> Outcome {
        cases.retain(|(finding, _)| finding.severity > Severity::Note);
        // What may leave the service stuck or dead goes last.
        cases.sort_by_key(|(finding, _)| (finding.kind == kind::DEATH, finding.kind == kind::HANG));
        let (mut failing, mut passing, mut unseen, mut untried) = (0, 0, 0, 0);
        for (finding, sequence) in &cases {
            let verdict =
                match self.judge(system, finding, sequence, &send(system, finding, sequence).await).await {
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
            say!(
                "{word:5}  {}  {} in {}, {}{why}",
                finding.id,
                finding.kind,
                finding.service,
                finding.operation
            );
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

    async fn judge(
        &self,
        system: &Executor,
        finding: &Finding,
        sequence: &Sequence,
        run: &Observation,
    ) -> Result<Verdict, Failure> {
        if self.setup.session.auth.second.is_none() && sequence.steps.iter().any(is_second_users) {
            return Ok(Verdict::Untried(
                "a step of the second user's was not sent\nGive that user's credentials in [auth.second]."
                    .into(),
            ));
        }
        let faults = self.oracles.all_faults(run, &system.agents().edges().borrow());
        let same = faults.iter().find(|fault| format!("{:016x}", fault.id) == finding.id);
        if let Some(fault) = same.or_else(|| faults.iter().find(|fault| is_like(fault, finding))) {
            let is_silenced = self.oracles.silences(fault);
            return Ok(if is_silenced { Verdict::Silenced } else { Verdict::Fails(fault.message.clone()) });
        }
        let last = run.exchanges.iter().rfind(|exchange| *exchange.step.operation == finding.operation);
        if let Some(evidence) = last.and_then(|last| shows_again(last, finding)) {
            return Ok(Verdict::Fails(evidence));
        }
        if finding.kind == kind::DEATH && !run.exchanges.is_empty() {
            tokio::time::sleep(DYING).await;
            if system.knock().await.is_err() || !system.agents().lost().is_empty() {
                return Ok(Verdict::Fails("the service died".into()));
            }
        }
        system.reach().await?;

        let family = u64::from_str_radix(&finding.family, 16).unwrap_or_default();
        let was_inside = matches!(&*finding.kind, kind::ERROR_LOG | kind::FATAL_LOG | kind::FAILED_CALL)
            || finding.steps.last().is_some_and(|step| step.status != finding.status)
            || finding.kind == kind::PANIC && was_handled(finding.status)
            || matches!(&*finding.kind, kind::ERROR_CODE | kind::INCONSISTENCY) && finding.calls.len() > 1;
        Ok(if last.is_none() {
            Verdict::Untried(format!("{} was not sent\nCheck --exclude and the rules.", finding.operation))
        } else if finding.kind == kind::SCHEMA && self.oracles.checks().lack_a_description() {
            Verdict::Untried("its API description is not given\nGive it with --seeds.".into())
        } else if !self.oracles.can_find(&finding.kind, family) {
            Verdict::Untried(
                "the rule that found it is not given\nGive the campaign's spanfuzz.toml with --config."
                    .into(),
            )
        } else if was_inside && self.setup.agents.addresses.is_empty() {
            Verdict::Unseen
        } else {
            Verdict::Passes
        })
    }
}

/// A service that has just started may time out on its first requests, and the failing step then lacks its state.
/// So a run in which an earlier step newly fails is sent once more.
async fn send(system: &Executor, finding: &Finding, sequence: &Sequence) -> Observation {
    let run = system.execute(sequence).await;
    let mut earlier = run.exchanges.iter().zip(&finding.steps).take(finding.steps.len().saturating_sub(1));
    let stumbled = earlier.any(|(now, then)| was_handled(then.status) && !was_handled(now.status()));
    if stumbled && !run.cut_short { system.execute(sequence).await } else { run }
}

/// A fault gets another ID when its lines move, or when other agents watch it.
fn is_like(fault: &Fault, finding: &Finding) -> bool {
    let file = finding.location.as_ref().map(|location| &location.file);
    let is_alike = match fault.kind {
        kind::ERROR_CODE | kind::INCONSISTENCY => format!("{:016x}", fault.family) == finding.family,
        kind::ERROR_LOG => {
            finding.kind == kind::ERROR_LOG
                && fault.location.as_ref().map(|(file, _)| file) == file
                && fault.message.split(' ').take(2).eq(finding.message.split(' ').take(2))
        }
        other => kind::is_failure(other) && kind::is_failure(&finding.kind),
    };
    is_alike && *fault.operation == finding.operation && fault.severity > Severity::Note
}

/// What the failing step's answer shows by itself, whatever limits and agents this command was given.
fn shows_again(last: &Exchange, finding: &Finding) -> Option<String> {
    let is_slow = time_limit_in(&finding.message).is_some_and(|limit| last.took > limit);
    let is_unanswered = last.answer.is_err() && !last.request.malformed;
    let is_as_before =
        last.status() >= 500 && finding.steps.last().is_some_and(|step| step.status == last.status());
    let took = || format!("the answer took {} ms", last.took.as_millis());
    (is_unanswered || is_as_before).then(|| last.outcome_text(2000)).or(is_slow.then(took))
}
