//! `builds.json`: the builds of the services that a campaign's coverage and findings refer to.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The running builds of each service. There are two during a rolling deploy. A service that is absent is unknown.
pub type Builds = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildRecord {
    pub format: u32,
    pub current: Builds,
    /// The findings that have not yet been replayed against these builds.
    pub untried: BTreeSet<String>,
    /// Maps a finding's ID to the ID that its fault has in these builds, if its lines have moved.
    pub moved: BTreeMap<String, String>,
}
