//! What the ledger does about a new build of a service.
//!
//! Coverage is keyed anew when a build that has added to it no longer runs. So a rolling deploy counts once, when
//! its last old replica goes.

use std::collections::BTreeMap;

use spanfuzz_observation::{BuildRecord, Builds, FORMAT};
use spanfuzz_store::Saved;

use super::Coordinator;
use crate::Error;
use crate::era::BuildEpoch;
use crate::note::BuildMessage;
use crate::retrial::ReplayResult;

/// Behind a balancer, two builds may take turns for ever. A run leaves one at most this often, and then takes the
/// two to run side by side.
const MAX_FAREWELLS: u8 = 2;

pub struct Deployment {
    pub record: BuildRecord,
    /// What each client's agents last said.
    views: Vec<Builds>,
    /// How often this run has seen each build of each service go.
    farewells: BTreeMap<(String, String), u8>,
    pub era: &'static BuildEpoch,
}

impl Deployment {
    pub fn new(saved: &Saved, clients: usize, era: &'static BuildEpoch) -> Self {
        let record = BuildRecord { format: FORMAT, ..saved.builds.clone() };
        Self { record, views: vec![Builds::new(); clients], farewells: BTreeMap::new(), era }
    }

    /// The finding that a fault belongs to: that of the same ID, unless its lines have moved.
    pub fn finding_of<'a>(&'a self, fault: &'a str) -> &'a str {
        self.record.moved.iter().find(|(_, moved)| *moved == fault).map_or(fault, |(finding, _)| finding)
    }

    /// Takes in the clients' views, and returns the services that have been rebuilt.
    fn settle(&mut self) -> Vec<String> {
        let mut live = Builds::new();
        for (service, builds) in self.views.iter().flatten() {
            live.entry(service.clone()).or_default().extend(builds.iter().cloned());
        }
        let mut rebuilt = Vec::new();
        for (service, builds) in live {
            let known = self.record.current.entry(service.clone()).or_default();
            let mut has_lost_one = false;
            for gone in known.difference(&builds) {
                let farewells = self.farewells.entry((service.clone(), gone.clone())).or_default();
                has_lost_one |= *farewells < MAX_FAREWELLS;
                *farewells = farewells.saturating_add(1);
            }
            if has_lost_one {
                known.clear();
                rebuilt.push(service);
            }
            known.extend(builds);
        }
        rebuilt
    }
}

impl Coordinator<'_> {
    /// With what the agents say before any client starts.
    pub fn meet_builds(&mut self, builds: &Builds) -> Result<(), Error> {
        self.builds.views.fill(builds.clone());
        self.follow_builds()?;
        if !self.builds.record.untried.is_empty() {
            self.builds.era.begin();
        }
        Ok(())
    }

    /// A client that is gone for good must hold nothing up.
    pub(super) fn forget_view(&mut self, client: usize) {
        self.builds.views[client].clear();
        if client == 0 {
            self.builds.era.end_retrial();
        }
    }

    pub(super) fn take_build_news(&mut self, news: BuildMessage) -> Result<(), Error> {
        let now = self.builds.era.number();
        match news {
            BuildMessage::Seen { client, builds } => {
                for (service, builds) in builds.iter().filter(|(_, builds)| builds.len() > 1) {
                    self.notice(format!("{} builds of {service} run side by side", builds.len()));
                }
                self.builds.views[client].extend(builds);
                self.follow_builds()?;
            }
            BuildMessage::Reran(entry) => {
                self.cover(&entry);
                self.summary.corpus += usize::from(self.folder.add_entry(&entry)?);
                self.share_entry(&entry, None);
            }
            BuildMessage::Ruled { era, id, ruling } if era == now => self.enter_ruling(&id, ruling)?,
            BuildMessage::RetrialOver { era } if era == now => self.builds.era.end_retrial(),
            BuildMessage::Ruled { .. } | BuildMessage::RetrialOver { .. } => {}
        }
        Ok(())
    }

    fn follow_builds(&mut self) -> Result<(), Error> {
        let before = self.builds.record.current.clone();
        let rebuilt = self.builds.settle();
        if self.builds.record.current != before {
            self.rejoin()?;
        }
        if !rebuilt.is_empty() {
            return self.key_anew(&rebuilt);
        }
        if self.builds.record.current != before {
            self.folder.put_builds(&self.builds.record)?;
        }
        Ok(())
    }

    /// The record is written last. A run that is killed before that notices the new build again.
    fn key_anew(&mut self, rebuilt: &[String]) -> Result<(), Error> {
        for service in rebuilt {
            self.reach.all.remove(service);
            self.reach.by_seeds.remove(service);
            self.sources.0.remove(service);
        }
        self.kept.clear();
        self.folder.outdate_corpus()?;
        self.folder.put_reach(&self.reach)?;
        self.folder.put_source_map(&self.sources)?;
        // One that never came again proves nothing by staying away.
        let triable = self.findings.all().filter(|finding| finding.reproduced && !finding.is_note());
        self.builds.record.untried = triable.map(|finding| finding.id.clone()).collect();
        self.folder.put_builds(&self.builds.record)?;
        self.builds.era.begin();
        self.notice(format!(
            "{} has a new build; running the findings and the corpus again",
            rebuilt.join(", ")
        ));
        Ok(())
    }

    fn enter_ruling(&mut self, id: &str, ruling: ReplayResult) -> Result<(), Error> {
        let Some(finding) = self.findings.get_mut(id) else { return Ok(()) };
        let was_fixed = std::mem::replace(&mut finding.fixed, false);
        let title = finding.title();
        match ruling {
            ReplayResult::Fixed => finding.fixed = true,
            ReplayResult::Open => {}
            ReplayResult::Moved(fault, location) => {
                finding.location = location;
                self.builds.record.moved.insert(id.into(), fault);
                self.builds.record.moved.retain(|finding, fault| finding != fault);
            }
        }
        self.folder.amend_finding(finding)?;
        if finding.fixed != was_fixed {
            self.notice(format!("{}: {title} ({id})", if was_fixed { "open again" } else { "fixed" }));
        }
        self.builds.record.untried.remove(id);
        Ok(self.folder.put_builds(&self.builds.record)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each step has coverage keyed anew. A step is what each of two clients sees, a letter for a build.
    fn rebuilds(steps: &[[&str; 2]]) -> Vec<bool> {
        let mut deployment = Deployment::new(&Saved::default(), 2, Box::leak(Box::default()));
        let view = |builds: &str| [("orders".into(), builds.chars().map(String::from).collect())].into();
        let mut take = |step: &[&str; 2]| {
            deployment.views = step.map(view).into();
            !deployment.settle().is_empty()
        };
        steps.iter().map(&mut take).collect()
    }

    #[test]
    fn a_rolling_deploy_counts_when_the_last_client_has_seen_its_end() {
        let steps = [["a", "a"], ["ab", "a"], ["ab", "ab"], ["b", "ab"], ["b", "b"], ["b", "b"]];
        assert_eq!(rebuilds(&steps), [false, false, false, false, true, false]);
    }

    #[test]
    fn a_canary_that_is_withdrawn_takes_its_edges_with_it() {
        assert_eq!(rebuilds(&[["a", "a"], ["ab", "ab"], ["a", "a"]]), [false, false, true]);
    }

    #[test]
    fn two_builds_that_take_turns_come_to_rest() {
        let rebuilds = rebuilds(&[["a", "a"], ["b", "b"]].repeat(300));
        assert_eq!(rebuilds.iter().rposition(|&is_rebuilt| is_rebuilt), Some(4));
    }
}
