//! A plan, as its file has it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::pattern::Pattern;
use crate::{Error, require};

const MAX_TRIALS: u32 = 1000;
const MAX_NAMES: usize = 64;
const MAX_NAME: usize = 40;
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_CORE: usize = 1023;

/// The flags of `spanfuzz run` that the experiment gives itself.
const RESERVED: [&str; 4] = ["time", "requests", "seed", "out"];

/// Flags of `spanfuzz run`, without their dashes.
pub type Settings = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Plan {
    pub title: String,
    pub trials: Option<u32>,
    #[serde(deserialize_with = "time")]
    pub time: Option<Duration>,
    pub requests: Option<u64>,
    pub seed: u64,
    pub service_cores: Vec<usize>,
    pub tool_cores: Vec<usize>,
    /// Pairs of arms to compare, besides the first arm with each other.
    pub compare: Vec<(String, String)>,
    /// Another plan, whose targets this one has too.
    pub targets_from: Option<PathBuf>,
    #[serde(rename = "target")]
    pub targets: Vec<Target>,
    #[serde(rename = "arm")]
    pub arms: Vec<Arm>,
    /// Where commands run, and what paths are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Target {
    pub name: String,
    pub build: Option<String>,
    pub reset: Option<String>,
    pub start: String,
    pub health: Option<String>,
    pub stop: Option<String>,
    #[serde(deserialize_with = "time", serialize_with = "seconds")]
    pub start_timeout: Option<Duration>,
    pub isolate: bool,
    pub env: BTreeMap<String, String>,
    pub settings: Settings,
    pub faults: Vec<Pattern>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Arm {
    pub name: String,
    /// Empty for all.
    pub targets: Vec<String>,
    pub build: Option<String>,
    pub settings: Settings,
    /// Another build of spanfuzz.
    pub binary: Option<PathBuf>,
    /// Another tool.
    pub command: Option<String>,
    pub exit_codes: Option<Vec<i32>>,
    pub count_requests: Option<Pattern>,
    #[serde(deserialize_with = "time", serialize_with = "seconds")]
    pub overtime: Option<Duration>,
}

impl Plan {
    pub fn trials(&self) -> u32 {
        self.trials.unwrap_or(10)
    }

    /// Refuses what can be seen to be wrong without opening a file.
    pub fn check(&self) -> Result<(), Error> {
        let (targets, arms) = (self.target_names(), self.arm_names());
        check_names("target", &targets)?;
        check_names("arm", &arms)?;
        require((1..=MAX_TRIALS).contains(&self.trials()), || {
            format!("trials must be from 1 to {MAX_TRIALS}")
        })?;
        require(self.time.is_some() || self.requests.is_some(), || {
            "the plan has no budget\nGive one, such as time = \"30s\" or requests = 10000.".into()
        })?;
        let time_fits = self.time.is_none_or(|time| !time.is_zero() && time <= MAX_TIME);
        require(time_fits && self.requests != Some(0), || {
            "a budget must be over 0, and at most a year".into()
        })?;
        require(self.service_cores.iter().chain(&self.tool_cores).all(|&core| core <= MAX_CORE), || {
            format!("cores are numbered from 0 to {MAX_CORE}")
        })?;
        self.compare.iter().flat_map(|(a, b)| [a, b]).try_for_each(|name| known("arm", name, &arms))?;
        for Target { name, start, settings, .. } in &self.targets {
            require(!start.trim().is_empty(), || {
                format!("target {name} has no `start`\nGive the command that starts its services afresh.")
            })?;
            check_settings(name, settings)?;
        }
        self.arms.iter().try_for_each(|arm| arm.check(&targets))
    }

    pub(crate) fn target_names(&self) -> Vec<&str> {
        self.targets.iter().map(|target| target.name.as_str()).collect()
    }

    pub(crate) fn arm_names(&self) -> Vec<&str> {
        self.arms.iter().map(|arm| arm.name.as_str()).collect()
    }
}

impl Arm {
    pub(crate) fn applies_to(&self, target: &Target) -> bool {
        self.targets.is_empty() || self.targets.contains(&target.name)
    }

    fn check(&self, targets: &[&str]) -> Result<(), Error> {
        let Self { name, settings, binary, command, .. } = self;
        self.targets.iter().try_for_each(|target| known("target", target, targets))?;
        require(command.is_none() || settings.is_empty() && binary.is_none(), || {
            format!("arm {name} has a `command`, so `settings` and `binary` would do nothing\nKeep one kind.")
        })?;
        check_settings(name, settings)
    }
}

pub(crate) fn known(kind: &str, name: &str, names: &[&str]) -> Result<(), Error> {
    require(names.contains(&name), || {
        format!("there is no {kind} `{name}`\nThe plan has {}.", names.join(", "))
    })
}

/// Names become folders.
fn check_names(kind: &str, names: &[&str]) -> Result<(), Error> {
    require((1..=MAX_NAMES).contains(&names.len()), || {
        format!("a plan needs from 1 to {MAX_NAMES} {kind}s\nEach is a table [[{kind}]].")
    })?;
    let mut seen = BTreeSet::new();
    for name in names {
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        require(is_plain && name.len() <= MAX_NAME, || {
            format!(
                "`{name}` cannot be the `name` of {kind}s\nUse up to {MAX_NAME} letters, digits and dashes."
            )
        })?;
        require(seen.insert(name), || format!("two {kind}s are named {name}"))?;
    }
    Ok(())
}

fn check_settings(owner: &str, settings: &Settings) -> Result<(), Error> {
    let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
    for (key, value) in settings {
        require(!RESERVED.contains(&key.as_str()), || {
            format!(
                "the settings of {owner} have `{key}`, which the experiment gives to every trial\nLeave it out."
            )
        })?;
        require(value.as_array().map_or(is_scalar(value), |items| items.iter().all(is_scalar)), || {
            format!(
                "`{key}` in the settings of {owner} is a table\nPut it in a file, and name that as `config`."
            )
        })?;
    }
    Ok(())
}

/// Such as `30s` or `2h`. A bare number is seconds.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = bare.or_else(|| humantime::parse_duration(&text).ok()).filter(|time| *time <= MAX_TIME);
    time.map(Some)
        .ok_or_else(|| D::Error::custom(format!("`{text}` is no time such as 30s, of at most a year")))
}

fn seconds<S: serde::Serializer>(time: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(|time| time.as_secs_f64()).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = "time = '30s'\ncompare = [['a', 'b']]\n\
        [[target]]\nname = 't'\nstart = './start'\nfaults = ['panic: (\\w+)']\n\
        [[arm]]\nname = 'a'\nsettings = { scheduler = 'ucb' }\n\
        [[arm]]\nname = 'b'\ntargets = ['t']\ncommand = 'peer'\n";

    fn verdict(text: &str) -> Result<(), String> {
        toml::from_str::<Plan>(text)
            .map_err(|error| error.to_string())?
            .check()
            .map_err(|error| error.to_string())
    }

    #[test]
    fn each_mistake_is_named() {
        assert_eq!(verdict(SAMPLE), Ok(()));
        for (right, wrong, complaint) in [
            ("time = '30s'", "", "no budget"),
            ("'30s'", "0", "must be over 0"),
            ("'30s'", "'soon'", "`soon` is no time"),
            ("'30s'", "30\ntrials = 0", "from 1 to 1000"),
            ("name = 'b'", "name = 'a'", "two arms are named a"),
            ("name = 't'", "name = '../t'", "cannot be the `name`"),
            ("['a', 'b']", "['a', 'c']", "no arm `c`\nThe plan has a, b."),
            ("['t']", "['u']", "no target `u`"),
            ("start = './start'", "", "has no `start`"),
            ("scheduler = 'ucb'", "seed = 1", "which the experiment gives"),
            ("scheduler = 'ucb'", "auth = { token = 'x' }", "is a table"),
            ("'peer'", "'peer'\nbinary = 'old'", "would do nothing"),
            ("(\\w+)", "(\\w+", "unclosed group"),
        ] {
            let said = verdict(&SAMPLE.replace(right, wrong)).unwrap_err();
            assert!(said.contains(complaint), "{wrong}: {said}");
        }
    }

    #[test]
    fn a_damaged_plan_is_refused_or_has_only_plain_names() {
        let mut rng = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let mut bytes = SAMPLE.as_bytes().to_vec();
            bytes[rng.usize(..SAMPLE.len())] = *rng.choice(b"/.'\"[]{}=\n 0-").unwrap();
            let plan = toml::from_str::<Plan>(str::from_utf8(&bytes).unwrap()).unwrap_or_default();
            let names = [plan.target_names(), plan.arm_names()].concat();
            assert!(plan.check().is_err() || names.iter().all(|name| !name.contains('/') && *name != "."));
        }
    }
}
