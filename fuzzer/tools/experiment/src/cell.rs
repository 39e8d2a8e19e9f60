//! One arm on one target: the flags and variables of its trials, and the digests that tell whether it has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::plan::{Arm, Settings, Target};
use crate::record::Digests;
use crate::{Error, Plan, require};

/// How much of a file is digested, beside its length. An executable has its build ID there.
const HEAD: u64 = 256 << 10;
const MAX_DEPTH: usize = 8;

pub const PORTS: [&str; 4] = ["TRIAL_PORT1", "TRIAL_PORT2", "TRIAL_PORT3", "TRIAL_PORT4"];

/// What flags of `spanfuzz run` come to, with the file that they name.
pub struct System {
    pub urls: Vec<String>,
    pub links: spanfuzz_agents::Settings,
    /// The configuration and the seeds.
    pub inputs: Vec<PathBuf>,
}

/// Reads flags as `spanfuzz run` would.
pub type Resolve = fn(&[String]) -> Result<System, String>;

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    pub target: Target,
    pub arm: Arm,
    pub conditions: Conditions,
    pub digests: Digests,
}

/// What all trials of a plan have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conditions {
    pub time: Option<Duration>,
    pub requests: Option<u64>,
    pub seed: u64,
    pub service_cores: Vec<usize>,
    pub tool_cores: Vec<usize>,
}

impl Cell {
    pub fn new(plan: &Plan, target: &Target, arm: &Arm) -> Self {
        let Plan { time, requests, seed, service_cores, tool_cores, .. } = plan.clone();
        let conditions = Conditions { time, requests, seed, service_cores, tool_cores };
        Self { target: target.clone(), arm: arm.clone(), conditions, digests: Digests::default() }
    }

    /// The same for every arm. It has 31 bits, which every tool takes.
    pub fn seed(&self, number: u32) -> u64 {
        xxh3_64_with_seed(format!("{} {number}", self.target.name).as_bytes(), self.conditions.seed) >> 33
    }

    /// These, and the target's own, which may use them.
    pub fn variables(&self, mut given: Variables) -> Variables {
        let own: Vec<_> =
            self.target.env.iter().map(|(name, text)| (name.clone(), expand(text, &given))).collect();
        given.extend(own);
        given
    }

    pub fn target_flags(&self, variables: &Variables) -> Vec<String> {
        flags(&[&self.target.settings], variables)
    }

    pub fn arm_flags(&self, variables: &Variables) -> Vec<String> {
        flags(&[&self.target.settings, &self.arm.settings], variables)
    }

    /// Checks the settings, and gives the files that the target and the arm read.
    pub fn inputs(&self, resolve: Resolve) -> Result<[Vec<PathBuf>; 2], Error> {
        let (target, arm) = (&self.target.name, &self.arm.name);
        let variables = self.variables(PORTS.map(|name| (name.into(), "1".into())).into());
        let read = |flags: Vec<String>, owner: String| {
            resolve(&flags).map_err(|why| Error::Plan(format!("in the settings of {owner}: {why}")))
        };
        let system = read(self.target_flags(&variables), format!("target {target}"))?;
        require(!system.urls.is_empty() && !system.links.addresses.is_empty(), || {
            format!(
                "target {target} needs a `url`, and an `agent` to count its coverage\n\
                 Give both in its `settings`, or in the file that those name as `config`."
            )
        })?;
        Ok([system.inputs, read(self.arm_flags(&variables), format!("arm {arm}"))?.inputs])
    }

    /// To be called after the builds, which may make the seeds.
    pub fn seal(&mut self, resolve: Resolve, spanfuzz: &Path) -> Result<(), Error> {
        let [of_target, of_arm] = self.inputs(resolve)?;
        let target = Target { start_timeout: None, ..self.target.clone() };
        let arm = Arm { targets: Vec::new(), ..self.arm.clone() };
        let binary = arm.command.is_none().then(|| arm.binary.as_deref().unwrap_or(spanfuzz).into());
        self.digests = Digests {
            target: digest(&(target, &self.conditions), &of_target),
            arm: digest(&arm, &of_arm),
            binary: binary.map(|binary| digest(&(), &[binary])).unwrap_or_default(),
        };
        Ok(())
    }
}

/// A later layer wins. `false` and an empty list take a setting away.
fn flags(layers: &[&Settings], variables: &Variables) -> Vec<String> {
    let merged: BTreeMap<_, _> =
        layers.iter().copied().flatten().map(|(key, value)| (key.replace('_', "-"), value)).collect();
    let mut flags = Vec::new();
    for (key, value) in merged {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        flags.extend(values.iter().filter_map(|value| match value {
            Value::Bool(is_on) => is_on.then(|| format!("--{key}")),
            Value::String(text) => Some(format!("--{key}={}", expand(text, variables))),
            number => Some(format!("--{key}={number}")),
        }));
    }
    flags
}

/// Fills in each `$NAME` that is known, and leaves all else alone.
pub fn expand(text: &str, variables: &Variables) -> String {
    let mut parts = text.split('$');
    let mut expanded = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let end = part.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let (name, rest) = part.split_at(end.unwrap_or(part.len()));
        expanded += &variables.get(name).map_or_else(|| format!("${part}"), |value| format!("{value}{rest}"));
    }
    expanded
}

fn digest(definition: &impl Serialize, inputs: &[PathBuf]) -> String {
    let mut hasher = Xxh3::new();
    hasher.update(&serde_json::to_vec(definition).unwrap_or_default());
    inputs.iter().for_each(|path| add_contents(&mut hasher, path, 0));
    format!("{:016x}", hasher.digest())
}

/// What cannot be read adds nothing: the trial will say so.
fn add_contents(hasher: &mut Xxh3, path: &Path, depth: usize) {
    if path.is_dir() && depth < MAX_DEPTH {
        let mut paths: Vec<_> = path.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
        paths.sort();
        paths.iter().for_each(|path| add_contents(hasher, path, depth + 1));
    } else if let Some(about) = path.metadata().ok().filter(|about| about.is_file()) {
        let mut head = about.len().to_le_bytes().to_vec();
        let _ = File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head));
        hasher.update(&head);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_overrides_its_target() {
        let target = toml::from_str("in-flight = 8\ninsecure = true\nurl = 'http://h:$PORT/$1$'").unwrap();
        let arm = toml::from_str("in_flight = 1\ninsecure = false\nwithout = ['a', 'b']\nx = true").unwrap();
        assert_eq!(
            flags(&[&target, &arm], &[("PORT".into(), "7".into())].into()),
            ["--in-flight=1", "--url=http://h:7/$1$", "--without=a", "--without=b", "--x"]
        );
    }

    #[test]
    fn a_changed_seed_file_changes_the_digest() {
        let folder = tempfile::tempdir().unwrap();
        let digests = ["one", "two", "one"].map(|content| {
            std::fs::write(folder.path().join("seed"), content).unwrap();
            digest(&(), &[folder.path().into()])
        });
        assert!(digests[0] != digests[1] && digests[0] == digests[2]);
    }
}
