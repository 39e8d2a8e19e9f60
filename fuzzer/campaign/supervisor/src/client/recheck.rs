//! Replays each finding against a new build. A finding is marked as fixed only on good evidence. If the replay is
//! inconclusive, the finding stays as it is, and the next run replays it again.

use spanfuzz_executor::Executor;
use spanfuzz_ir::http::succeeded;
use spanfuzz_ir::{Sequence, is_transient_rejection};
use spanfuzz_observation::{Builds, Finding, FindingKind, Observation};
use spanfuzz_store::{Saved, read_stored};

use super::crash::{CANARIES, CrashTriage};
use super::process::ClientProcess;
use crate::error::Error;
use crate::message::{ClientMessage, ReplayResult};
use crate::replay::{Replayer, Verdict};

/// A finding is fixed only if it shows in none of this many runs.
const ATTEMPTS: usize = 3;

/// Replays the findings that have not been tried on the current builds, and sends the results to the launcher.
pub async fn recheck_findings(
    process: &ClientProcess<'_>,
    executor: &Executor,
    builds: &Builds,
    epoch: u32,
) -> Result<(), Error> {
    let campaign = process.campaign;
    let saved = Saved::read(&campaign.out)?;
    let seeds =
        saved.entries.iter().chain(&saved.outdated).filter(|it| it.origin.is_seed && it.origin.succeeded);
    let canaries = seeds.take(CANARIES).map(|entry| entry.sequence.clone()).collect();
    let triage = CrashTriage { process, executor, builds, canaries };
    let replayer = Replayer { executor, setup: &campaign.setup, oracles: &campaign.oracles };

    let mut findings: Vec<_> = saved.findings.iter().collect();
    findings.retain(|finding| {
        saved.builds.untried.contains(&finding.id) && can_recheck(finding, &replayer, &saved.builds.current)
    });
    findings.sort_by_key(|finding| Replayer::order(finding));
    for finding in findings {
        if process.shared.is_stopped() {
            break;
        }
        let Ok(sequence) = read_stored(&campaign.out.join(finding.folder()).join("sequence")) else {
            continue;
        };
        if let Some(result) = recheck(&replayer, finding, &sequence).await {
            process.send(ClientMessage::Rechecked { epoch, id: finding.id.clone(), result })?;
        }
        triage.recover().await?;
    }
    executor.take_suspects();
    process.send(ClientMessage::RecheckFinished { epoch })
}

/// A recheck needs the finding's checker, an agent in every service that it involves, and one build of each service.
fn can_recheck(finding: &Finding, replayer: &Replayer, builds: &Builds) -> bool {
    let peers = replayer.executor.agents().peers();
    let has_agent = |service: &str| peers.iter().any(|peer| peer.service == service);
    let has_one_build = |service: &str| builds.get(service).is_none_or(|builds| builds.len() == 1);
    let mut services = finding.calls.iter().map(|call| &*call.service).filter(|name| !name.is_empty());
    replayer.oracles.is_enabled(&finding.kind)
        && has_one_build(&finding.service)
        && services.all(|service| has_agent(service) && has_one_build(service))
}

/// Returns `None` if the replay is inconclusive.
async fn recheck(replayer: &Replayer<'_>, finding: &Finding, sequence: &Sequence) -> Option<ReplayResult> {
    let losses = replayer.executor.agents().losses();
    for _ in 0..ATTEMPTS {
        let run = replayer.send(finding, sequence).await;
        match replayer.judge(finding, sequence, &run).await.ok()? {
            // While a service is going down, any request may fail.
            Verdict::Fails(_) if run.cut_short && finding.kind != FindingKind::Death => return None,
            Verdict::Fails(_) => return Some(relocate(replayer, finding, &run)),
            Verdict::Passes
                if reached_the_fault(replayer, finding, &run)
                    && replayer.executor.agents().losses() == losses => {}
            Verdict::Passes | Verdict::Silenced | Verdict::NeedsAgent | Verdict::Inconclusive(_) => {
                return None;
            }
        }
    }
    Some(ReplayResult::Fixed)
}

/// Follows a fault to its new line. Its ID depends on the line, so any edit above it would otherwise duplicate it.
fn relocate(replayer: &Replayer, finding: &Finding, run: &Observation) -> ReplayResult {
    let Some(fault) = replayer.matching_fault(finding, run) else { return ReplayResult::Open };
    let location = fault.location;
    let is_same_file =
        location.as_ref().map(|new| &new.file) == finding.location.as_ref().map(|old| &old.file);
    if fault.kind == finding.kind && is_same_file {
        ReplayResult::Moved { fault_id: format!("{:016x}", fault.signature.id), location }
    } else {
        ReplayResult::Open
    }
}

/// Returns whether the run got as far as the fault: every step was sent and fully traced, the steps that used to
/// succeed still do, and the last step was not rejected because of the login or the load.
fn reached_the_fault(replayer: &Replayer, finding: &Finding, run: &Observation) -> bool {
    let Some((last, earlier)) = run.exchanges.split_last() else { return false };
    let is_from_checker = replayer.oracles.is_check(&finding.kind);
    // For a checker's finding, rejecting the forbidden request is the fix. That request may come before the last step.
    let is_fix = |status| is_from_checker && matches!(status, 403 | 404 | 410);
    let still_succeeds = earlier
        .iter()
        .zip(&finding.steps)
        .all(|(now, then)| succeeded(now.status()) || !succeeded(then.status) || is_fix(now.status()));
    // The gateway or a proxy may have denied access before the faulty code ran.
    let is_blocked = is_transient_rejection(last.status()) || matches!(last.status(), 403 | 407);
    run.is_usable()
        && run.exchanges.len() >= finding.steps.len()
        && run.exchanges.iter().all(|exchange| exchange.trace.is_complete())
        && (!is_from_checker || run.exchanges[0].succeeded())
        && still_succeeds
        && (!is_blocked || is_fix(last.status()))
}
