//! Asks a new build about each finding. One is called fixed only on good evidence: in doubt it stays as it is, and
//! the next run asks again.

use serde::{Deserialize, Serialize};
use spanfuzz_executor::Error;
use spanfuzz_ir::Sequence;
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::{Builds, Finding, Location, Observation};
use spanfuzz_oracle::{Check, kind};
use spanfuzz_store::{Saved, read_stored};

use crate::outage::CrashTriage;
use crate::verdict::{Replayer, Verdict};

/// A finding is reproduced if it shows in one of as many runs.
const PASSES: usize = 3;

#[derive(Serialize, Deserialize)]
pub enum ReplayResult {
    Fixed,
    Open,
    /// It is open, and its fault now has this ID and place.
    Moved(String, Option<Location>),
}

/// Gives `rule` each ruling as it is made. An error ends the run.
pub async fn hold(
    inquest: &mut CrashTriage<'_>,
    saved: &Saved,
    mut rule: impl FnMut(&Finding, ReplayResult),
) -> Result<(), Error> {
    let CrashTriage { system, plan, board, .. } = *inquest;
    let court = Replayer { system, setup: &plan.setup, oracles: &plan.oracles };
    let mut cases: Vec<_> =
        saved.findings.iter().filter(|it| saved.builds.untried.contains(&it.id)).collect();
    cases.retain(|finding| can_be_tried(finding, &court, &saved.builds.current));
    cases.sort_by_key(|finding| Replayer::order(finding));
    for finding in cases.into_iter().take_while(|_| !board.is_stopped()) {
        let Ok(sequence) = read_stored(&plan.out.join(finding.folder()).join("sequence")) else { continue };
        if let Some(ruling) = hear(&court, finding, &sequence).await {
            rule(finding, ruling);
        }
        inquest.revive().await?;
    }
    system.take_suspects();
    Ok(())
}

/// Not without its check or an agent that saw it, nor while either of two builds may answer.
fn can_be_tried(finding: &Finding, court: &Replayer, builds: &Builds) -> bool {
    let peers = court.system.agents().peers();
    let is_watched = |service: &str| peers.iter().any(|peer| peer.service == service);
    let is_settled = |service: &str| builds.get(service).is_none_or(|builds| builds.len() == 1);
    let mut services = finding.calls.iter().map(|call| &*call.service).filter(|name| !name.is_empty());
    finding.kind.parse::<Check>().map_or(true, |check| court.oracles.checks().on().contains(&check))
        && is_settled(&finding.service)
        && services.all(|service| is_watched(service) && is_settled(service))
}

async fn hear(court: &Replayer<'_>, finding: &Finding, sequence: &Sequence) -> Option<ReplayResult> {
    let losses = court.system.agents().losses();
    for _ in 0..PASSES {
        let run = court.send(finding, sequence).await;
        match court.judge(finding, sequence, &run).await.ok()? {
            // Beside a service that is going down, anything fails.
            Verdict::Fails(_) if run.cut_short && finding.kind != kind::DEATH => return None,
            Verdict::Fails(_) => return Some(whereabouts(court, finding, &run)),
            Verdict::Passes if was_fair(finding, &run) && court.system.agents().losses() == losses => {}
            _ => return None,
        }
    }
    Some(ReplayResult::Fixed)
}

/// A fault's ID comes from its line. Without this, each edit above it would make it a new finding.
fn whereabouts(court: &Replayer, finding: &Finding, run: &Observation) -> ReplayResult {
    let Some(fault) = court.fault(finding, run) else { return ReplayResult::Open };
    let location = fault.location.map(|(file, line)| Location { file, line });
    let is_in_its_file = location.as_ref().map(|it| &it.file) == finding.location.as_ref().map(|it| &it.file);
    if fault.kind == finding.kind && is_in_its_file {
        ReplayResult::Moved(format!("{:016x}", fault.id), location)
    } else {
        ReplayResult::Open
    }
}

/// Whether the run came as far as the fault: every step was sent and fully traced, what succeeded then succeeded
/// now, and the last step was not turned away at the door.
fn was_fair(finding: &Finding, run: &Observation) -> bool {
    let Some((last, earlier)) = run.exchanges.split_last() else { return false };
    let is_of_a_check = finding.kind.parse::<Check>().is_ok();
    // To refuse a trespass is to fix it, and a check's trespass may come before the step that shows its effect.
    let is_mended = |status| is_of_a_check && [403, 404, 410].contains(&status);
    let holds = |(now, then): (u16, u16)| succeeded(now) || !succeeded(then) || is_mended(now);
    let is_turned_away = [401, 403, 407, 408, 429].contains(&last.status()) && !is_mended(last.status());
    run.is_sound()
        && run.exchanges.len() >= finding.steps.len()
        && run.exchanges.iter().all(|exchange| exchange.trace.is_complete())
        && (!is_of_a_check || run.exchanges[0].succeeded())
        && earlier.iter().zip(&finding.steps).map(|(now, then)| (now.status(), then.status)).all(holds)
        && !is_turned_away
}
