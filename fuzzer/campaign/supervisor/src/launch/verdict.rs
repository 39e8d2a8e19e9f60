//! Decides whether a run has tested anything. If it has not, its lack of findings must not count as a pass.

use spanfuzz_executor::Counts;
use spanfuzz_gate::{Gate, RunResponses};
use spanfuzz_observation::Summary;

use crate::campaign::Campaign;
use crate::error::Error;

const LOCKED_OUT: &str = "the session expired during the run: the service rejects requests that it accepted before\n\
                          Configure [auth.login], [auth.oauth2] or [auth.command] in spanfuzz.toml, so that it can be renewed.";
const NOT_RENEWED: &str = "the session expired during the run, and logging in again did not help\n\
                           Check the account, and --exclude any operation that locks it or changes its password.";

/// What the clients have reported in this run about their access to the service and its agents.
pub struct Evidence {
    traced: u64,
    /// The latest state of each client.
    clients: Vec<ClientState>,
}

#[derive(Clone, Copy, Default)]
struct ClientState {
    is_locked_out: bool,
    are_agents_silent: bool,
}

impl Evidence {
    pub fn new(clients: usize) -> Self {
        Self { traced: 0, clients: vec![ClientState::default(); clients] }
    }

    pub fn add(&mut self, client: usize, counts: &Counts) {
        self.traced += counts.traced;
        self.clients[client] =
            ClientState { is_locked_out: counts.is_locked_out, are_agents_silent: counts.are_agents_silent };
    }

    /// Returns why the run between two summaries did not get into the service, and the fix.
    pub fn why_untested(
        &self,
        campaign: &Campaign,
        gate: &Gate,
        before: &Summary,
        after: &Summary,
    ) -> Option<String> {
        // Such a run is only asked for the verdict on the stored findings.
        if campaign.requests == Some(0) {
            return None;
        }
        let responses = RunResponses::between(before, after);
        if let Some(why) = responses.nothing_succeeded() {
            return Some(why);
        }
        if self.clients.iter().any(|client| client.is_locked_out) {
            let auth = &campaign.setup.session.auth;
            let can_renew = auth.login.is_some() || auth.oauth2.is_some() || auth.command.is_some();
            return Some(if can_renew { NOT_RENEWED } else { LOCKED_OUT }.into());
        }
        // With --require-success, the user has said how much must succeed.
        if gate.require_success.is_some() { None } else { responses.only_public_succeeded() }
    }

    /// Fails if the agents reported nothing, or stopped reporting.
    pub fn check_agents(&self, campaign: &Campaign, before: &Summary, after: &Summary) -> Result<(), Error> {
        if campaign.setup.agents.addresses.is_empty() || after.last_run.requests == 0 {
            return Ok(());
        }
        let incomplete = after.incomplete_traces.saturating_sub(before.incomplete_traces);
        if self.clients.iter().any(|client| client.are_agents_silent)
            || incomplete * 2 > after.last_run.requests
        {
            return Err(Error::SilentAgent { incomplete });
        }
        if self.traced == 0 { Err(Error::NoCoverage) } else { Ok(()) }
    }
}
