//! Brings what a campaign's stream holds into an out folder, with no target and no run. It sends nothing.

use std::path::Path;
use std::time::Duration;

use spanfuzz_cluster::{Access, Arrival, ClusterMessage, NatsClient, Tallies, join_reach, join_sources};
use spanfuzz_observation::{Builds, FORMAT, Summary};
use spanfuzz_store::{OutFolder, Saved};

use super::findings::{FindingMerger, Findings};
use super::ledger::edges_by_service;
use crate::Error;
use crate::fleet::agree;

const TURN: Duration = Duration::from_millis(5);

/// Coverage is that of the folder's builds, and for any other service that of the build which was last heard of.
pub fn gather(access: &Access, out: &Path, tell: &mut dyn FnMut(&str)) -> Result<(), Error> {
    if !access.probe()? {
        return Err(Error::NoCampaign { broker: access.to_string(), campaign: access.campaign().into() });
    }
    let folder = OutFolder::open(out)?;
    let mut saved = folder.load()?;
    let all = read(access, tell)?;
    let has_run = !saved.summary.last_run.clients.is_empty();
    let latest: Builds = all.iter().flat_map(|(stamp, _)| stamp.clone()).collect();
    if !has_run && !agree(&mut saved.builds.current.clone(), latest.clone()) {
        folder.outdate_corpus()?;
        saved = Saved { findings: saved.findings, notes: saved.notes, ..Saved::default() };
    }
    saved.builds.current = latest.into_iter().chain(saved.builds.current).collect();
    saved.builds.format = FORMAT;

    let (mut findings, mut tallies) = (Findings::new(&saved), Tallies::open(out));
    let mut accord = FindingMerger::new(out, &findings);
    for (stamp, news) in all {
        let is_of_our_builds = agree(&mut saved.builds.current, stamp);
        match news {
            ClusterMessage::Finding(word) => accord.hear(*word, is_of_our_builds, &findings),
            _ if !is_of_our_builds => {}
            ClusterMessage::Entry(entry) | ClusterMessage::Replaced { by: entry, .. } => {
                saved.reach.add(&entry.coverage, entry.origin.is_seed);
                folder.add_entry(&entry)?;
            }
            ClusterMessage::Reach(reach) => join_reach(&mut saved.reach, &reach),
            ClusterMessage::Sources(sources) => join_sources(&mut saved.source_map, sources),
            ClusterMessage::Tally(tally) => _ = tallies.put(&tally)?,
            ClusterMessage::Values(_) => {}
        }
    }
    accord.settle(&mut findings, &folder)?;
    folder.put_reach(&saved.reach)?;
    folder.put_source_map(&saved.source_map)?;
    folder.put_builds(&saved.builds)?;

    let now = folder.load()?;
    let counts = if has_run { saved.summary } else { tallies.whole(&Summary::default()) };
    Ok(folder.put_summary(&sum_up(counts, &now), findings.all())?)
}

/// The counts of all boxes, if the folder is of a campaign of many.
pub fn whole_summary(out: &Path, own: &Summary) -> Summary {
    Tallies::open(out).whole(own)
}

fn read(access: &Access, tell: &mut dyn FnMut(&str)) -> Result<Vec<(Builds, ClusterMessage)>, Error> {
    let (mut courier, mut all) = (NatsClient::for_box(access)?, Vec::new());
    courier.sync();
    loop {
        match courier.take() {
            None => courier.work(TURN),
            Some(Arrival::ClusterMessage(parcel)) => match ClusterMessage::open(&parcel.body) {
                Ok(news) => all.push(news),
                Err(why) => tell(&format!("skipped {}: {why}", parcel.name)),
            },
            Some(Arrival::Notice(text)) => tell(&text),
            Some(Arrival::Synced) => return Ok(all),
            Some(Arrival::Failed) => return Err(access.unreachable("the link broke").into()),
            Some(Arrival::Wanted { .. } | Arrival::Traffic(_)) => {}
        }
    }
}

fn sum_up(counts: Summary, saved: &Saved) -> Summary {
    let covered = saved.entries.iter().flat_map(|entry| entry.coverage.values().flatten());
    let kept = covered.map(|(edge, _)| edge).collect::<ahash::AHashSet<_>>().len();
    let reached: usize = saved.reach.all.values().map(|edges| edges.len()).sum();
    Summary {
        format: FORMAT,
        edges: edges_by_service(&saved.reach.all),
        seed_edges: edges_by_service(&saved.reach.by_seeds),
        stability: if reached == 0 { 1.0 } else { kept as f64 / reached as f64 },
        corpus: saved.entries.len(),
        findings: saved.findings.iter().filter(|finding| !finding.fixed).count(),
        notes: saved.notes.len(),
        ..counts
    }
}
