//! Tracks which builds of each service are running, and decides when a service has been redeployed.
//!
//! A service counts as redeployed when a build that contributed coverage no longer runs. So a rolling deploy counts
//! once, when its last old replica stops.

use std::collections::BTreeMap;

use spanfuzz_observation::{BuildRecord, Builds, FORMAT};

use crate::epoch::BuildEpoch;

/// Behind a load balancer, two builds may alternate for ever. A build's disappearance counts as a redeploy at most
/// this many times in a run. After that, the builds are taken to run side by side.
const MAX_DISAPPEARANCES: u8 = 2;

pub struct BuildTracker {
    pub record: BuildRecord,
    pub epoch: &'static BuildEpoch,
    /// The builds that each client's agents last reported.
    seen: Vec<Builds>,
    /// How often each build has disappeared in this run, by service and build.
    disappearances: BTreeMap<(String, String), u8>,
}

impl BuildTracker {
    pub fn new(record: &BuildRecord, clients: usize, epoch: &'static BuildEpoch) -> Self {
        let record = BuildRecord { format: FORMAT, ..record.clone() };
        Self { record, epoch, seen: vec![Builds::new(); clients], disappearances: BTreeMap::new() }
    }

    /// Returns the ID of the finding that a fault belongs to. That is the fault's own ID, unless its line has moved.
    pub fn finding_id<'a>(&'a self, fault: &'a str) -> &'a str {
        self.record.moved.iter().find(|(_, moved)| *moved == fault).map_or(fault, |(finding, _)| finding)
    }

    pub fn observe(&mut self, client: usize, builds: Builds) {
        self.seen[client].extend(builds);
    }

    /// Stops waiting for a client that will not be replaced. The first client is the one that rechecks findings.
    pub fn forget_client(&mut self, client: usize) {
        self.seen[client].clear();
        if client == 0 {
            self.epoch.finish_recheck();
        }
    }

    /// Updates the record from what the clients have seen, and returns the services that have been redeployed.
    pub fn update(&mut self) -> Vec<String> {
        let mut running = Builds::new();
        for (service, builds) in self.seen.iter().flatten() {
            running.entry(service.clone()).or_default().extend(builds.iter().cloned());
        }
        let mut redeployed = Vec::new();
        for (service, builds) in running {
            let known = self.record.current.entry(service.clone()).or_default();
            let mut is_redeployed = false;
            for gone in known.difference(&builds) {
                let count = self.disappearances.entry((service.clone(), gone.clone())).or_default();
                is_redeployed |= *count < MAX_DISAPPEARANCES;
                *count = count.saturating_add(1);
            }
            if is_redeployed {
                known.clear();
                redeployed.push(service);
            }
            known.extend(builds);
        }
        redeployed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether each step counts as a redeploy. A step gives the builds that two clients see, as letters.
    fn rebuilds(steps: &[[&str; 2]]) -> Vec<bool> {
        let mut tracker = BuildTracker::new(&BuildRecord::default(), 2, Box::leak(Box::default()));
        let view = |builds: &str| [("orders".into(), builds.chars().map(String::from).collect())].into();
        let mut is_redeploy = |step: &[&str; 2]| {
            tracker.seen = step.map(view).into();
            !tracker.update().is_empty()
        };
        steps.iter().map(&mut is_redeploy).collect()
    }

    #[test]
    fn a_rolling_deploy_counts_when_the_last_client_has_seen_its_end() {
        let steps = [["a", "a"], ["ab", "a"], ["ab", "ab"], ["b", "ab"], ["b", "b"], ["b", "b"]];
        assert_eq!(rebuilds(&steps), [false, false, false, false, true, false]);
    }

    #[test]
    fn a_canary_that_is_withdrawn_counts_as_a_redeploy() {
        assert_eq!(rebuilds(&[["a", "a"], ["ab", "ab"], ["a", "a"]]), [false, false, true]);
    }

    #[test]
    fn two_builds_that_alternate_stop_counting_as_redeploys() {
        let rebuilds = rebuilds(&[["a", "a"], ["b", "b"]].repeat(300));
        assert_eq!(rebuilds.iter().rposition(|&is_rebuilt| is_rebuilt), Some(4));
    }
}
