//! One arm on one target: the flags and variables of its trials, and the digests that show whether it has changed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use crate::error::{Error, ensure};
use crate::folder::children;
use crate::plan::{Arm, Plan, Settings, Target};
use crate::record::Digests;

/// A file's digest covers its length and this many bytes from its start, which include an executable's build ID.
const DIGESTED_BYTES: u64 = 256 << 10;
const MAX_DEPTH: usize = 8;

pub const PORTS: [&str; 4] = ["TRIAL_PORT1", "TRIAL_PORT2", "TRIAL_PORT3", "TRIAL_PORT4"];

/// The settings that a list of `spanfuzz run` flags resolves to, including those from the config file.
pub struct ResolvedFlags {
    pub urls: Vec<String>,
    pub agents: spanfuzz_agents::Settings,
    /// The config file and the seed files.
    pub inputs: Vec<PathBuf>,
}

/// Parses flags as `spanfuzz run` would. The program passes this in, so an experiment knows no flag's valid values.
pub type Resolve<'a> = dyn Fn(&[String]) -> Result<ResolvedFlags, String> + 'a;

pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Cell {
    pub target: Target,
    pub arm: Arm,
    pub conditions: Conditions,
    pub digests: Digests,
}

/// The settings that all trials of a plan have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conditions {
    pub time: Option<Duration>,
    pub requests: Option<u64>,
    pub seed: u64,
    pub service_cores: Vec<usize>,
    pub tool_cores: Vec<usize>,
}

/// The files that a cell's settings name.
pub struct Inputs {
    target: Vec<PathBuf>,
    arm: Vec<PathBuf>,
}

impl Cell {
    pub fn new(plan: &Plan, target: &Target, arm: &Arm) -> Self {
        let Plan { time, requests, seed, service_cores, tool_cores, .. } = plan.clone();
        let conditions = Conditions { time, requests, seed, service_cores, tool_cores };
        Self { target: target.clone(), arm: arm.clone(), conditions, digests: Digests::default() }
    }

    /// Returns a trial's random seed, which is the same for every arm. It has 31 bits, so that any tool accepts it.
    pub fn seed(&self, number: u32) -> u64 {
        xxh3_64_with_seed(format!("{} {number}", self.target.name).as_bytes(), self.conditions.seed) >> 33
    }

    /// Adds the target's `env` to the given variables, which its values may refer to.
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

    /// Checks the settings, and returns the files that the target and the arm read.
    pub(crate) fn check(&self, resolve: &Resolve) -> Result<Inputs, Error> {
        let target = &self.target.name;
        let variables = self.variables(PORTS.map(|name| (name.into(), "1".into())).into());
        let read = |flags: Vec<String>, owner: String| {
            resolve(&flags).map_err(|why| Error::Plan(format!("in the settings of {owner}: {why}")))
        };
        let resolved = read(self.target_flags(&variables), format!("target {target}"))?;
        ensure!(
            !resolved.urls.is_empty() && !resolved.agents.addresses.is_empty(),
            "target {target} needs a `url`, and an `agent` to count its coverage\n\
             Give both in its `settings`, or in the file that those name as `config`."
        );
        let mut settings = self.arm.settings.clone();
        // Another binary may have schedulers and flags that this one lacks, so only the files are looked up here.
        if self.arm.binary.is_some() {
            settings.retain(|key, _| key == "config" || key == "seeds");
        }
        let arm =
            read(flags(&[&self.target.settings, &settings], &variables), format!("arm {}", self.arm.name))?;
        Ok(Inputs { target: resolved.inputs, arm: arm.inputs })
    }

    /// This must be called after the `build` commands, since they may create the seeds.
    pub(crate) fn compute_digests(&mut self, resolve: &Resolve, spanfuzz: &Path) -> Result<(), Error> {
        let inputs = self.check(resolve)?;
        let target = Target { start_timeout: None, ..self.target.clone() };
        let arm = Arm { targets: Vec::new(), ..self.arm.clone() };
        let binary = arm.binary.as_deref().unwrap_or(spanfuzz);
        self.digests = Digests {
            target: digest(&(target, &self.conditions), &inputs.target),
            arm: digest(&arm, &inputs.arm),
            binary: if arm.command.is_some() { String::new() } else { digest(&(), &[binary.into()]) },
        };
        Ok(())
    }
}

/// Turns settings into flags. A later layer overrides an earlier one, and `false` or an empty list removes a setting.
fn flags(layers: &[&Settings], variables: &Variables) -> Vec<String> {
    let merged: BTreeMap<_, _> =
        layers.iter().copied().flatten().map(|(key, value)| (key.replace('_', "-"), value)).collect();
    let mut flags = Vec::new();
    for (key, value) in merged {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values {
            match value {
                Value::Bool(false) => {}
                Value::Bool(true) => flags.push(format!("--{key}")),
                Value::String(text) => flags.push(format!("--{key}={}", expand(text, variables))),
                number => flags.push(format!("--{key}={number}")),
            }
        }
    }
    flags
}

/// Replaces each `$NAME` that is a known variable, and leaves the rest unchanged.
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
    for path in inputs {
        add_contents(&mut hasher, path, 0);
    }
    format!("{:016x}", hasher.digest())
}

/// A file that cannot be read adds nothing. The trial that needs it will report the error.
fn add_contents(hasher: &mut Xxh3, path: &Path, depth: usize) {
    if path.is_dir() && depth < MAX_DEPTH {
        let mut paths: Vec<_> = children(path.into()).collect();
        paths.sort();
        for path in paths {
            add_contents(hasher, &path, depth + 1);
        }
    } else if let Ok(metadata) = path.metadata()
        && metadata.is_file()
    {
        let mut head = metadata.len().to_le_bytes().to_vec();
        let _ = File::open(path).and_then(|file| file.take(DIGESTED_BYTES).read_to_end(&mut head));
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
    fn an_arm_with_its_own_binary_may_name_a_scheduler_that_this_one_lacks() {
        let resolve = |flags: &[String]| {
            if flags.iter().any(|flag| flag.starts_with("--scheduler")) {
                return Err("unknown scheduler".into());
            }
            let links = spanfuzz_agents::Settings { addresses: vec!["agent:1".into()], ..Default::default() };
            Ok(ResolvedFlags { urls: vec!["http://target".into()], agents: links, inputs: Vec::new() })
        };
        let is_accepted = |arm| {
            Cell::new(&Plan::default(), &Target::default(), &toml::from_str(arm).unwrap())
                .check(&resolve)
                .is_ok()
        };
        assert!(is_accepted("settings.scheduler = 'theirs'\nbinary = 'their-binary'"));
        assert!(!is_accepted("settings.scheduler = 'theirs'"));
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
