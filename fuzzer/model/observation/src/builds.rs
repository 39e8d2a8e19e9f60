//! `builds.json`: which builds of the services a campaign's coverage and findings speak of.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// By service, the builds that run. There are two while a deploy rolls. Of an absent service nothing is known.
pub type Builds = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildRecord {
    pub format: u32,
    pub current: Builds,
    /// The findings on which these builds have yet to give a verdict.
    pub untried: BTreeSet<String>,
    /// By finding, the ID that its fault has in these builds, if its lines have moved.
    pub moved: BTreeMap<String, String>,
}
