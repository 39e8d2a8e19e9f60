//! Files what a link brings: reports under their traces, keys in the edge table, and descriptions for who asked.

use std::convert::Infallible;
use std::task::Waker;

use ahash::AHashMap;

use super::{Agents, LinkState};
use crate::Cause;
use crate::frame::{self, Frame, Malformed, Report};
use crate::link::Link;
use spanfuzz_observation::{Described, EdgeId, ServiceId, Span};

/// From one link's edge indices to ours. In a list, one high index would cost half a gigabyte.
type Ids = AHashMap<u32, EdgeId>;

impl Agents {
    /// Serves a link until it fails.
    pub(super) async fn listen(&self, state: &LinkState, mut link: Link) -> Result<Infallible, Cause> {
        let service = self.edges.borrow_mut().service(&state.peer.borrow().service);
        let mut ids = Ids::new();
        let mut syncs = self.sync_sent.subscribe();
        // A Sync may have been sent before this task first ran.
        syncs.mark_changed();
        loop {
            tokio::select! {
                frame = link.receive() => {
                    self.file(frame?, state, service, &mut ids)?;
                    while let Some(frame) = link.buffered()? {
                        self.file(frame, state, service, &mut ids)?;
                    }
                }
                _ = syncs.changed() => {
                    let serial = *syncs.borrow_and_update();
                    link.send(&[state.outbox.take(), frame::sync(serial)].concat()).await?;
                }
            }
        }
    }

    fn file(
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
                    ids.entry(index).or_insert_with(|| table.define(service, key));
                }
                implicit
                    .into_iter()
                    .flat_map(|index| ours(index, ids))
                    .for_each(|edge| table.set_implicit(edge));
            }
            Frame::Constants(files) => {
                extend(
                    &mut self.described.borrow_mut().constants,
                    files.into_iter().map(|file| (service, file)),
                );
            }
            Frame::Enums(sets) => extend(&mut self.described.borrow_mut().enums, sets),
            Frame::Records(records) => extend(&mut self.described.borrow_mut().records, records),
            Frame::Total(indices) => {
                let total = &mut self.described.borrow_mut().total;
                total.extend(indices.into_iter().flat_map(|index| ours(index, ids)));
                total.sort_unstable();
                total.dedup();
            }
            Frame::Report(report) => {
                if let Some(waiting) = self.open.borrow_mut().get_mut(&report.serial) {
                    waiting.trace.join(span(report, service, ids)?);
                    waiting.waker.take().into_iter().for_each(Waker::wake);
                }
            }
            Frame::Synced { serial, dropped, edges, skipped } => {
                let mut peer = state.peer.borrow_mut();
                self.count_dropped(&peer.service, dropped.saturating_sub(peer.dropped));
                (peer.dropped, peer.edges, peer.skipped) = (dropped, edges, skipped);
                state.synced.set(Some(serial));
                self.sync_answered.notify_waiters();
            }
            Frame::Hello { .. } | Frame::Refusal { .. } | Frame::Unknown => {}
        }
        Ok(())
    }

    /// The user hears of the first, and then of each tenfold.
    fn count_dropped(&self, service: &str, more: u64) {
        let (before, all) = (self.dropped.get(), self.dropped.get().saturating_add(more));
        self.dropped.set(all);
        if all.checked_ilog10() > before.checked_ilog10() {
            self.note(format!(
                "the agent of {} drops reports, which costs coverage ({all} dropped so far)\n\
                 They come faster than the link takes them. Lower --in-flight or --rate.",
                service.escape_debug()
            ));
        }
    }
}

fn extend<T>(waiting: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    waiting.extend(items.into_iter().take(Described::MAX_ITEMS.saturating_sub(waiting.len())));
}

fn ours(index: u32, ids: &Ids) -> Result<EdgeId, Malformed> {
    ids.get(&index).copied().ok_or(Malformed::NoKey(index))
}

fn span(report: Report, service: ServiceId, ids: &Ids) -> Result<Span, Malformed> {
    let Report {
        span: id,
        call,
        status,
        more: working,
        edges,
        calls,
        logs,
        panics,
        comparisons,
        payloads,
        ..
    } = report;
    let edges =
        edges.into_iter().map(|(index, hits)| Ok((ours(index, ids)?, hits))).collect::<Result<_, _>>()?;
    Ok(Span {
        service,
        id,
        call,
        status,
        edges,
        late_edges: 0,
        calls,
        logs,
        panics,
        comparisons,
        payloads,
        working,
    })
}
