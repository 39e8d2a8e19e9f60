//! Replays each finding against a new build. A finding is marked as fixed only on good evidence. If the replay is
//! inconclusive, the finding stays as it is, and the next run replays it again.

use spanfuzz_executor::Executor;
use spanfuzz_ir::Sequence;
use spanfuzz_observation::{Builds, Finding, FindingKind};
use spanfuzz_oracle::Fault;
use spanfuzz_store::{Saved, read_stored};

use super::crash::{CANARIES, CrashTriage};
use super::process::ClientProcess;
use crate::error::Error;
use crate::message::{ClientMessage, ReplayResult};
use crate::replay::{Controls, Replay, Replayer, Verdict, traced_services};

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
    let mut controls = Controls::default();
    controls.add_campaign(&saved);
    let replayer =
        Replayer { executor, setup: &campaign.setup, oracles: &campaign.oracles, controls: &controls };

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
    replayer.oracles.is_enabled(&finding.kind)
        && has_one_build(&finding.service)
        && traced_services(finding).all(|service| has_agent(service) && has_one_build(service))
}

/// Returns `None` if the replay is inconclusive.
async fn recheck(replayer: &Replayer<'_>, finding: &Finding, sequence: &Sequence) -> Option<ReplayResult> {
    let losses = replayer.executor.agents().losses();
    for _ in 0..ATTEMPTS {
        let Replay { run, verdict, fault } = replayer.replay(finding, sequence).await;
        let is_fully_traced = run.exchanges.iter().all(|exchange| exchange.trace.is_complete())
            && replayer.executor.agents().losses() == losses;
        match verdict {
            // While a service is going down, any request may fail.
            Verdict::Fails(_) if run.cut_short && finding.kind != FindingKind::Death => return None,
            Verdict::Fails(_) => return Some(fault.map_or(ReplayResult::Open, relocate)),
            Verdict::Passes if is_fully_traced => {}
            Verdict::Passes | Verdict::FailsDifferently(_) | Verdict::Silenced | Verdict::Inconclusive(_) => {
                return None;
            }
        }
    }
    Some(ReplayResult::Fixed)
}

/// Follows a fault to its new line. Its ID depends on the line, so any edit above it would otherwise duplicate it.
fn relocate(fault: Fault) -> ReplayResult {
    ReplayResult::Moved { fault_id: format!("{:016x}", fault.signature.id), location: fault.location }
}
