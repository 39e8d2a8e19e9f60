//! Handles the frames that arrive on a link. Reports go to their traces, keys to the edge table, and descriptions
//! to the caller that asked for them.

use std::convert::Infallible;

use ahash::AHashMap;
use spanfuzz_observation::{BLACK_BOX_SERVICE, EdgeId, Fingerprint, ProgramInfo, ServiceId, Span};

use super::{Agents, LinkState};
use crate::Cause;
use crate::frame::{self, Frame, Malformed, Report};
use crate::link::Link;

/// A service that builds its SQL from its input has queries without end, so only so many count as coverage.
const MAX_QUERIES: usize = 4096;

/// Maps one link's names for edges to the fuzzer's.
#[derive(Default)]
struct Ids {
    /// By index. With a vector, a single high index would cost half a gigabyte.
    edges: AHashMap<u32, EdgeId>,
    /// By the digest of an SQL query.
    queries: AHashMap<u64, EdgeId>,
}

impl Agents {
    /// Serves a link until it fails.
    pub(super) async fn listen(&self, state: &LinkState, mut link: Link) -> Result<Infallible, Cause> {
        let service = self.edges.borrow_mut().service(&state.peer.borrow().service);
        let mut ids = Ids::default();
        let mut syncs = self.sync_sent.subscribe();
        // A Sync may have been sent before this task first ran.
        syncs.mark_changed();
        loop {
            tokio::select! {
                frame = link.receive() => {
                    self.handle(frame?, state, service, &mut ids)?;
                    while let Some(frame) = link.buffered()? {
                        self.handle(frame, state, service, &mut ids)?;
                    }
                }
                _ = syncs.changed() => {
                    let serial = *syncs.borrow_and_update();
                    link.send(&[state.outbox.take(), frame::sync(serial)].concat()).await?;
                }
            }
        }
    }

    fn handle(
        &self,
        frame: Frame,
        state: &LinkState,
        service: ServiceId,
        ids: &mut Ids,
    ) -> Result<(), Malformed> {
        match frame {
            Frame::Keys { keys, implicit } => {
                let mut table = self.edges.borrow_mut();
                for (index, key) in keys {
                    ids.edges.entry(index).or_insert_with(|| table.define(service, key));
                }
                for edge in implicit.into_iter().flat_map(|index| edge_id(index, ids)) {
                    table.set_implicit(edge);
                }
            }
            Frame::Constants(files) => {
                let files = files.into_iter().map(|file| (service, file));
                extend(&mut self.described.borrow_mut().constants, files);
            }
            Frame::Enums(sets) => extend(&mut self.described.borrow_mut().enums, sets),
            Frame::Records(records) => extend(&mut self.described.borrow_mut().records, records),
            Frame::Routes(routes) => extend(&mut self.described.borrow_mut().routes, routes),
            Frame::Total(indices) => {
                let total = &mut self.described.borrow_mut().total;
                total.extend(indices.into_iter().flat_map(|index| edge_id(index, ids)));
                total.sort_unstable();
                total.dedup();
            }
            Frame::Health(gaps) => self.health.borrow_mut().add(&state.peer.borrow().service, gaps),
            Frame::Report(report) => {
                if let Some(pending) = self.open.borrow_mut().get_mut(&report.serial) {
                    let found_rows = report
                        .found_rows
                        .iter()
                        .filter_map(|&digest| self.query_edge(digest, service, ids))
                        .collect();
                    pending.trace.add_report(Span { found_rows, ..span(report, service, ids)? });
                    pending.wake();
                }
            }
            Frame::Synced { serial, dropped, edges, skipped } => {
                let mut peer = state.peer.borrow_mut();
                self.count_dropped(&peer.service, dropped.saturating_sub(peer.dropped));
                peer.dropped = dropped;
                peer.edges = edges;
                peer.skipped = skipped;
                state.synced.set(Some(serial));
                self.sync_acknowledged.notify_waiters();
            }
            Frame::Hello { .. } | Frame::Refusal { .. } | Frame::Unknown => {}
        }
        Ok(())
    }

    fn query_edge(&self, digest: u64, service: ServiceId, ids: &mut Ids) -> Option<EdgeId> {
        if !ids.queries.contains_key(&digest) && ids.queries.len() < MAX_QUERIES {
            let mut edges = self.edges.borrow_mut();
            let key = format!("row {digest:016x} {}", edges.name(service));
            let black_box = edges.service(BLACK_BOX_SERVICE);
            ids.queries.insert(digest, edges.intern(black_box, Fingerprint::of(BLACK_BOX_SERVICE, &key)));
        }
        ids.queries.get(&digest).copied()
    }

    /// Notifies the user of the first dropped report, and again whenever the total reaches a power of ten.
    fn count_dropped(&self, service: &str, more: u64) {
        let before = self.dropped.get();
        let all = before.saturating_add(more);
        self.dropped.set(all);
        if all.checked_ilog10() > before.checked_ilog10() {
            self.notify(format!(
                "the agent of {} drops reports, which costs coverage ({all} dropped so far)\n\
                 They are produced faster than they can be sent. Lower --in-flight or --rate.",
                service.escape_debug()
            ));
        }
    }
}

fn extend<T>(pending: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    pending.extend(items.into_iter().take(ProgramInfo::MAX_ITEMS.saturating_sub(pending.len())));
}

fn edge_id(index: u32, ids: &Ids) -> Result<EdgeId, Malformed> {
    ids.edges.get(&index).copied().ok_or(Malformed::NoKey(index))
}

fn span(report: Report, service: ServiceId, ids: &Ids) -> Result<Span, Malformed> {
    let edges = report.edges.into_iter().map(|(index, hits)| Ok((edge_id(index, ids)?, hits)));
    Ok(Span {
        service,
        id: report.span,
        call: report.call,
        status: report.status,
        edges: edges.collect::<Result<_, _>>()?,
        late_edges: 0,
        calls: report.calls,
        logs: report.logs,
        panics: report.panics,
        handled: report.handled,
        error_site: report.error_site,
        comparisons: report.comparisons,
        requirements: report.requirements,
        payloads: report.payloads,
        found_rows: Vec::new(),
        working: report.more,
    })
}
