//! The plan file of an experiment, and its validation.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::error::{Error, ensure};
use crate::pattern::Pattern;

const MAX_TRIALS: u32 = 1000;
const MAX_NAMES: usize = 64;
const MAX_NAME: usize = 40;
const MAX_TIME: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_CORE: usize = 1023;

/// The flags of `spanfuzz run` that the experiment sets itself.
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
    /// Pairs of arms to compare, in addition to the first arm against every other.
    pub compare: Vec<(String, String)>,
    /// Another plan whose targets are added to this one's.
    pub targets_from: Option<PathBuf>,
    #[serde(rename = "target")]
    pub targets: Vec<Target>,
    #[serde(rename = "arm")]
    pub arms: Vec<Arm>,
    /// The folder in which commands run, and to which paths are relative.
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
    /// The targets that the arm runs on. An empty list means all of them.
    pub targets: Vec<String>,
    pub build: Option<String>,
    pub settings: Settings,
    /// Another build of spanfuzz, or a program that extends it, to run instead of this one.
    pub binary: Option<PathBuf>,
    /// A shell command that runs another tool instead of spanfuzz.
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

    /// Makes the checks that need no other file.
    pub fn check(&self) -> Result<(), Error> {
        let targets = self.target_names();
        let arms = self.arm_names();
        check_names("target", &targets)?;
        check_names("arm", &arms)?;
        ensure!(
            (1..=MAX_TRIALS).contains(&self.trials()),
            "invalid `trials`: expected a number from 1 to {MAX_TRIALS}"
        );
        ensure!(
            self.time.is_some() || self.requests.is_some(),
            "the plan has no budget\nGive one, such as time = \"30s\" or requests = 10000."
        );
        let is_valid_time = self.time.is_none_or(|time| !time.is_zero() && time <= MAX_TIME);
        ensure!(is_valid_time && self.requests != Some(0), "a budget must be over 0, and at most a year");
        ensure!(
            self.service_cores.iter().chain(&self.tool_cores).all(|&core| core <= MAX_CORE),
            "invalid core: expected a number from 0 to {MAX_CORE}"
        );
        check_known("arm", self.compare.iter().flat_map(|(a, b)| [a, b]), &arms)?;
        for Target { name, start, settings, .. } in &self.targets {
            ensure!(
                !start.trim().is_empty(),
                "target {name} has no `start`\nGive a command that starts a fresh instance of its services."
            );
            check_settings(name, settings)?;
        }
        for Arm { name, settings, binary, command, targets: own_targets, .. } in &self.arms {
            check_known("target", own_targets, &targets)?;
            ensure!(
                command.is_none() || (settings.is_empty() && binary.is_none()),
                "arm {name} has a `command`, so `settings` and `binary` would do nothing\nRemove one or the other."
            );
            check_settings(name, settings)?;
        }
        Ok(())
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
}

pub fn check_known<'a>(
    kind: &str,
    names: impl IntoIterator<Item = &'a String>,
    known: &[&str],
) -> Result<(), Error> {
    for name in names {
        ensure!(
            known.contains(&name.as_str()),
            "unknown {kind} `{name}`\nThe plan has {}.",
            known.join(", ")
        );
    }
    Ok(())
}

/// The names are used as folder names, so they are restricted to safe characters.
fn check_names(kind: &str, names: &[&str]) -> Result<(), Error> {
    ensure!(
        (1..=MAX_NAMES).contains(&names.len()),
        "a plan needs from 1 to {MAX_NAMES} {kind}s\nEach is a table [[{kind}]]."
    );
    let mut seen = BTreeSet::new();
    for name in names {
        let is_safe = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        ensure!(
            is_safe && name.len() <= MAX_NAME,
            "invalid {kind} name `{name}`: expected up to {MAX_NAME} letters, digits and dashes"
        );
        ensure!(seen.insert(name), "two {kind}s are named {name}");
    }
    Ok(())
}

fn check_settings(owner: &str, settings: &Settings) -> Result<(), Error> {
    let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
    for (key, value) in settings {
        ensure!(
            !RESERVED.contains(&key.as_str()),
            "the settings of {owner} have `{key}`, which the experiment gives to every trial\nLeave it out."
        );
        ensure!(
            value.as_array().map_or(is_scalar(value), |items| items.iter().all(is_scalar)),
            "`{key}` in the settings of {owner} is a table\nPut it in a file, and name that file as `config`."
        );
    }
    Ok(())
}

/// Parses a duration such as `30s` or `2h`. A bare number means seconds.
fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => text,
        other => other.to_string(),
    };
    let bare = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    match bare.or_else(|| humantime::parse_duration(&text).ok()) {
        Some(time) if time <= MAX_TIME => Ok(Some(time)),
        _ => Err(D::Error::custom(format!(
            "invalid time `{text}`: expected a duration such as 30s, up to a year"
        ))),
    }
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

    fn check(text: &str) -> Result<(), String> {
        toml::from_str::<Plan>(text)
            .map_err(|error| error.to_string())?
            .check()
            .map_err(|error| error.to_string())
    }

    #[test]
    fn each_mistake_is_named() {
        assert_eq!(check(SAMPLE), Ok(()));
        for (valid, invalid, expected) in [
            ("time = '30s'", "", "no budget"),
            ("'30s'", "0", "must be over 0"),
            ("'30s'", "'soon'", "invalid time `soon`"),
            ("'30s'", "30\ntrials = 0", "from 1 to 1000"),
            ("name = 'b'", "name = 'a'", "two arms are named a"),
            ("name = 't'", "name = '../t'", "invalid target name"),
            ("['a', 'b']", "['a', 'c']", "unknown arm `c`\nThe plan has a, b."),
            ("['t']", "['u']", "unknown target `u`"),
            ("start = './start'", "", "has no `start`"),
            ("scheduler = 'ucb'", "seed = 1", "which the experiment gives"),
            ("scheduler = 'ucb'", "auth = { token = 'x' }", "is a table"),
            ("'peer'", "'peer'\nbinary = 'old'", "would do nothing"),
            ("(\\w+)", "(\\w+", "unclosed group"),
        ] {
            let error = check(&SAMPLE.replace(valid, invalid)).unwrap_err();
            assert!(error.contains(expected), "{invalid}: {error}");
        }
    }

    #[test]
    fn a_damaged_plan_is_rejected_or_has_only_safe_names() {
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
