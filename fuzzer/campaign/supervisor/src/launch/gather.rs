//! Downloads a cluster's campaign into an out folder. This needs no target, and publishes nothing.

use std::path::Path;

use spanfuzz_cluster::{
    BrokerAccess, BrokerEvent, ClusterMessage, NatsClient, Stamped, Tallies, merge_reach, merge_sources,
};
use spanfuzz_observation::{Builds, FORMAT, Summary};
use spanfuzz_store::{OutFolder, Saved};

use super::corpus::Corpus;
use super::findings::Findings;
use super::merger::FindingMerger;
use super::sharing::POLL_INTERVAL;
use crate::error::Error;
use crate::node::link::match_builds;

/// Coverage is taken for the builds that the folder records. For any other service, it is taken for the build that
/// the stream mentions last.
pub fn download_campaign(
    access: &BrokerAccess,
    out: &Path,
    on_notice: &mut dyn FnMut(&str),
) -> Result<(), Error> {
    if !access.probe()? {
        return Err(Error::NoCampaign { broker: access.to_string(), campaign: access.campaign().into() });
    }
    let folder = OutFolder::open(out)?;
    let mut saved = folder.load()?;
    let messages = read_stream(access, on_notice)?;
    let has_run = !saved.summary.last_run.clients.is_empty();
    let latest: Builds = messages.iter().flat_map(|stamped| stamped.builds.clone()).collect();
    if !has_run && !match_builds(&mut saved.builds.current.clone(), latest.clone()) {
        folder.mark_corpus_outdated()?;
        saved = Saved { findings: saved.findings, notes: saved.notes, ..Saved::default() };
    }
    saved.builds.current = latest.into_iter().chain(saved.builds.current).collect();
    saved.builds.format = FORMAT;

    let mut findings = Findings::new(&saved);
    let mut merger = FindingMerger::new(out, &findings);
    let mut tallies = Tallies::open(out);
    for Stamped { builds, message } in messages {
        let is_same_builds = match_builds(&mut saved.builds.current, builds);
        match message {
            ClusterMessage::Finding(update) => merger.receive(*update, is_same_builds, &findings),
            _ if !is_same_builds => {}
            ClusterMessage::Entry(entry) | ClusterMessage::Replaced { by: entry, .. } => {
                saved.reach.add(&entry.coverage, entry.origin.is_seed);
                folder.add_entry(&entry)?;
            }
            ClusterMessage::Reach(reach) => merge_reach(&mut saved.reach, &reach),
            ClusterMessage::Sources(sources) => merge_sources(&mut saved.source_map, sources),
            ClusterMessage::Tally(tally) => _ = tallies.put(&tally)?,
            ClusterMessage::Values(_) => {}
        }
    }
    merger.apply(&mut findings, &folder)?;
    folder.put_reach(&saved.reach)?;
    folder.put_source_map(&saved.source_map)?;
    folder.put_builds(&saved.builds)?;

    let mut summary = if has_run { saved.summary } else { tallies.total(&Summary::default()) };
    summary.format = FORMAT;
    Corpus::new(&Saved { outdated: Vec::new(), ..folder.load()? }).summarize(&mut summary);
    findings.summarize(&mut summary);
    Ok(folder.put_summary(&summary, findings.all())?)
}

/// Returns a folder's summary with the counts of all nodes, if its campaign ran on a cluster.
pub fn cluster_summary(out: &Path, own: &Summary) -> Summary {
    Tallies::open(out).total(own)
}

fn read_stream(access: &BrokerAccess, on_notice: &mut dyn FnMut(&str)) -> Result<Vec<Stamped>, Error> {
    let mut nats = NatsClient::for_node(access)?;
    let mut messages = Vec::new();
    nats.sync();
    loop {
        match nats.take() {
            None => nats.work(POLL_INTERVAL),
            Some(BrokerEvent::Message(envelope)) => match ClusterMessage::decode(&envelope.body) {
                Ok(message) => messages.push(message),
                Err(why) => on_notice(&format!("skipped {}: {why}", envelope.name)),
            },
            Some(BrokerEvent::Notice(text)) => on_notice(&text),
            Some(BrokerEvent::Synced) => return Ok(messages),
            Some(BrokerEvent::SyncFailed) => {
                return Err(access.unreachable("the connection was lost").into());
            }
            Some(BrokerEvent::ResendNeeded { .. } | BrokerEvent::Traffic(_)) => {}
        }
    }
}
