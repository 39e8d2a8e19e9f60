//! Adds up the clients' progress reports into the campaign's summary and its timeline.

use std::time::Instant;

use spanfuzz_api::UNLISTED;
use spanfuzz_executor::Miscounted;
use spanfuzz_gate::{Gate, SuccessRate};
use spanfuzz_ir::http::succeeded;
use spanfuzz_observation::{
    ClientSummary, FORMAT, GateSummary, OperationSummary, RunSummary, Summary, TimelinePoint,
    WithheldOperation,
};

use super::verdict::Evidence;
use crate::campaign::Campaign;
use crate::error::Error;
use crate::message::{Progress, cpu_seconds};

/// The timeline of a long campaign has between this many points and twice as many.
const TIMELINE_POINTS: usize = 200;

pub struct Stats {
    /// The totals of this run and all earlier ones.
    pub summary: Summary,
    /// The summary as the earlier runs left it.
    pub resumed: Summary,
    /// The CPU seconds that each client's current process has used.
    client_cpu: Vec<f64>,
    /// The CPU seconds of earlier runs, and of clients that were replaced.
    past_cpu: f64,
    started: Instant,
    /// When the last client stopped sending requests.
    ended: Option<Instant>,
    evidence: Evidence,
}

impl Stats {
    pub fn new(campaign: &Campaign, gate: &Gate, resumed: &Summary) -> Self {
        let last_run = RunSummary {
            seed: campaign.seed,
            scheduler: campaign.strategy.policy.clone(),
            clients: vec![ClientSummary::default(); campaign.clients],
            ..RunSummary::default()
        };
        let gate = GateSummary { fail_on: gate.fail_on, ..GateSummary::default() };
        Self {
            summary: Summary { format: FORMAT, last_run, gate, ..resumed.clone() },
            resumed: resumed.clone(),
            client_cpu: vec![0.0; campaign.clients],
            past_cpu: resumed.cpu_seconds,
            started: Instant::now(),
            ended: None,
            evidence: Evidence::new(campaign.clients),
        }
    }

    /// Returns how long the campaign has run, over all its runs.
    pub fn seconds(&self) -> f64 {
        self.resumed.seconds + self.run_seconds()
    }

    pub fn add(&mut self, progress: Progress) {
        let Progress { client, counts, corpus, imported, .. } = progress;
        self.client_cpu[client] = progress.cpu_seconds;
        self.evidence.add(client, &counts);

        let summary = &mut self.summary;
        progress.stats.add_to(summary);
        summary.sequences += counts.sequences;
        summary.requests += counts.requests;
        summary.incomplete_traces += counts.incomplete_traces;
        summary.dropped_reports += counts.dropped_reports;
        for (reason, steps) in &counts.withheld {
            *summary.withheld.entry(reason.name().into()).or_default() += steps;
        }
        for (status, count) in &counts.unmatched {
            *summary.unmatched.entry(*status).or_default() += count;
        }
        summary.last_run.requests += counts.requests;
        let own = &mut summary.last_run.clients[client];
        *own = ClientSummary { requests: own.requests + counts.requests, corpus, imported };

        for (name, counts) in counts.operations {
            let operation = summary.operations.entry(name.to_string()).or_default();
            // The first rejection is kept. A reason for withholding the operation gives way once it has been sent.
            if operation.statuses.is_empty() || operation.first_response.is_none() {
                operation.first_response = counts.rejection;
            }
            for (status, count) in &counts.statuses {
                *operation.statuses.entry(*status).or_default() += count;
            }
            if operation.statuses.keys().copied().any(succeeded) {
                operation.first_response = None;
            }
        }
        for (name, reason) in counts.withheld_operations {
            let withheld =
                WithheldOperation { reason: reason.why().into(), allowed_by: reason.allowed_by().into() };
            summary.withheld_operations.entry(name.to_string()).or_insert(withheld);
        }
        let is_sent = |name: &String| summary.operations.get(name).is_some_and(|it| !it.statuses.is_empty());
        summary.withheld_operations.retain(|name, _| !is_sent(name));
        for miscounted in &counts.miscounted {
            if let Some(operation) = summary.operations.get_mut(miscounted.operation.name()) {
                count_as_login_redirects(operation, miscounted);
            }
        }
    }

    /// Keeps the CPU time of a client that died, since its replacement counts from zero.
    pub fn on_client_replaced(&mut self, client: usize) {
        self.past_cpu += std::mem::take(&mut self.client_cpu[client]);
    }

    pub fn stop_clock(&mut self) {
        self.ended.get_or_insert_with(Instant::now);
    }

    fn run_seconds(&self) -> f64 {
        (self.ended.unwrap_or_else(Instant::now) - self.started).as_secs_f64()
    }

    pub fn update_times(&mut self) {
        self.summary.last_run.seconds = self.run_seconds();
        self.summary.seconds = self.resumed.seconds + self.summary.last_run.seconds;
        self.summary.cpu_seconds = self.past_cpu + cpu_seconds() + self.client_cpu.iter().sum::<f64>();
    }

    /// Adds a point to the timeline if one is due. The interval grows with the campaign, and older points that are
    /// closer together than the interval are thinned out.
    pub fn extend_timeline(&mut self, is_last_point: bool) {
        let Summary { timeline, seconds, requests, edges, .. } = &mut self.summary;
        let interval = (*seconds / TIMELINE_POINTS as f64).max(0.5);
        if is_last_point || timeline.last().is_none_or(|last| *seconds - last.seconds >= interval) {
            timeline.push(TimelinePoint { seconds: *seconds, requests: *requests, edges: edges.clone() });
        }
        if timeline.len() > 2 * TIMELINE_POINTS {
            timeline.dedup_by(|point, kept| point.seconds < kept.seconds + interval);
        }
    }

    /// Records whether the run has tested nothing. If that is due to an agent, it is also an error.
    pub fn check_tested(&mut self, campaign: &Campaign, gate: &Gate) -> Result<(), Error> {
        let why = self.evidence.why_untested(campaign, gate, &self.resumed, &self.summary);
        let agents = if why.is_some() {
            Ok(())
        } else {
            self.evidence.check_agents(campaign, &self.resumed, &self.summary)
        };
        self.summary.gate.inconclusive = why.or(agents.as_ref().err().map(Error::to_string));
        agents
    }

    /// Records whether too few operations succeeded for the gate, so that the reports agree with the exit code.
    pub fn check_success_rate(&mut self, campaign: &Campaign, gate: &Gate) {
        let Some(share) = gate.require_success else { return };
        let described = campaign.descriptions.iter().flat_map(|description| description.operations());
        let seeded = campaign.seeds.iter().flat_map(|seed| &seed.steps).map(|step| &*step.operation);
        let is_counted = |name: &str| {
            name != UNLISTED
                && !self.summary.undocumented_operations.contains(name)
                && !campaign.setup.never_sends(name)
        };
        let success = SuccessRate::of(&self.resumed, &self.summary, described.chain(seeded), is_counted);
        self.summary.gate.shortfall = success.shortfall(share);
    }
}

fn count_as_login_redirects(
    operation: &mut OperationSummary,
    &Miscounted { status, requests, .. }: &Miscounted,
) {
    let counted = operation.statuses.remove(&status).unwrap_or_default();
    if counted > requests {
        operation.statuses.insert(status, counted - requests);
    }
    *operation.statuses.entry(401).or_default() += requests.min(counted);
    if !operation.statuses.keys().copied().any(succeeded) {
        operation.first_response.get_or_insert("401 the service redirects to its login page".into());
    }
}
