//! The settings of a run, from the command line and from `spanfuzz.toml`.
//!
//! A setting is one field of one of the groups in [`Settings`]. That field defines the flag, its help, its default and
//! the file's key, because the file is parsed by the flags' own definitions: each key is turned into a flag, and clap
//! parses those together with the user's. A flag replaces the key of the same name unless it is in the [`ADDITIVE`]
//! group. A `PathBuf` from the file is relative to the file's folder.

mod agents;
mod campaign;
mod cluster;
mod file;
mod gate;
mod oracles;
mod research;
mod safety;
mod target;
#[cfg(test)]
mod tests;
mod time;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgGroup, ArgMatches, Args, Command, FromArgMatches};
use spanfuzz_engine::Strategy;

pub use self::cluster::ClusterSettings;
use self::file::ConfigFile;
pub use self::research::Coverage;
pub use self::time::Time;
use crate::Extensions;
use crate::failure::Failure;

/// The clap group of the flags whose values are added to those of the file.
const ADDITIVE: &str = "additive";

#[derive(Args)]
#[command(group = ArgGroup::new(ADDITIVE).multiple(true))]
pub struct Settings {
    /// Read settings from this file [default: ./spanfuzz.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    #[command(flatten)]
    pub target: target::TargetSettings,
    #[command(flatten)]
    pub agents: agents::AgentSettings,
    #[command(flatten)]
    pub oracles: oracles::OracleSettings,
    #[command(flatten)]
    pub campaign: campaign::CampaignSettings,
    #[command(flatten)]
    pub safety: safety::SafetySettings,
    #[command(flatten)]
    pub gate: gate::GateSettings,
    #[command(flatten)]
    pub cluster: ClusterSettings,
    #[command(flatten)]
    pub research: research::ResearchSettings,

    #[arg(skip)]
    pub tables: file::Tables,
}

/// The flags of [`Settings`] as the user gave them, before they are merged with the file.
pub struct Flags(ArgMatches);

impl Settings {
    /// Reads only the file, for the commands that do not take a run's flags.
    pub fn from_file(config: Option<&Path>, extensions: &Extensions) -> Result<Self, Failure> {
        let file = ConfigFile::read(config, &mut definitions(extensions))?;
        Flags::parse(&[], extensions)?.merge(file, extensions)
    }

    /// Returns the default of every setting, without reading a file.
    pub fn defaults(extensions: &Extensions) -> Result<Self, Failure> {
        Flags::parse(&[], extensions)?.merge(ConfigFile::default(), extensions)
    }

    pub fn config_path(&self) -> &Path {
        self.config.as_deref().unwrap_or(Path::new(file::DEFAULT_PATH))
    }

    pub fn has_credentials(&self) -> bool {
        !self.tables.auth.is_empty() || !self.target.header.is_empty() || !self.tables.rules.is_empty()
    }
}

impl Flags {
    pub fn parse(words: &[String], extensions: &Extensions) -> Result<Self, Failure> {
        Ok(Self(definitions(extensions).try_get_matches_from(words)?))
    }

    /// Returns whether the user gave this flag, on the command line or in its environment variable.
    pub fn has(&self, id: &str) -> bool {
        self.0.value_source(id).is_some_and(|source| source != ValueSource::DefaultValue)
    }

    /// Returns the values that a flag has on the command line. A switch that is given has one.
    pub fn given(&self, id: &str) -> Vec<String> {
        if self.0.value_source(id) != Some(ValueSource::CommandLine) {
            return Vec::new();
        }
        self.0.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy().into()).collect()
    }

    /// Reads the configuration file, and merges it with these flags.
    pub fn load(&self, extensions: &Extensions) -> Result<Settings, Failure> {
        let config = self.0.get_one::<PathBuf>("config").map(PathBuf::as_path);
        self.merge(ConfigFile::read(config, &mut definitions(extensions))?, extensions)
    }

    fn merge(&self, file: ConfigFile, extensions: &Extensions) -> Result<Settings, Failure> {
        let mut settings = Settings::from_arg_matches(&self.merged_matches(&file, definitions(extensions))?)?;
        settings.tables = file.tables;
        if settings.research.black_box {
            settings.agents.agent.clear();
        }
        Ok(settings)
    }

    fn merged_matches(&self, file: &ConfigFile, command: Command) -> Result<ArgMatches, clap::Error> {
        let mut words = Vec::new();
        for flag in command.get_arguments() {
            let id = flag.get_id().as_str();
            if !self.has(id) || is_additive(flag, &command) {
                words.extend_from_slice(file.words(flag));
            }
            if self.has(id) {
                words.extend(self.0.get_raw(id).into_iter().flatten().map(|value| word(flag, value)));
            }
        }
        command.try_get_matches_from(words)
    }
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        Settings::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Settings::augment_args_for_update(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

/// Returns a command that has exactly the flags of [`Settings`].
fn definitions(extensions: &Extensions) -> Command {
    let command = Command::new("run").no_binary_name(true).disable_help_flag(true);
    let mut command = list_registered_names(Settings::augment_args(command), extensions);
    command.build();
    command
}

fn is_additive(flag: &Arg, command: &Command) -> bool {
    command
        .get_groups()
        .any(|group| group.get_id() == ADDITIVE && group.get_args().any(|id| id == flag.get_id()))
}

/// Returns the command-line word that gives a flag this value, or that turns a switch on.
fn word(flag: &Arg, value: &OsStr) -> OsString {
    let mut word = OsString::from(format!("--{}", flag.get_long().expect("every setting has a long flag")));
    if flag.get_action().takes_values() {
        word.push("=");
        word.push(value);
    }
    word
}

/// Completes the definitions of the flags whose values are the names of registered parts.
pub fn list_registered_names(command: Command, extensions: &Extensions) -> Command {
    command.mut_args(|flag| match flag.get_id().as_str() {
        "check" => oracles::list_checks(flag, extensions),
        "scheduler" => with_choices(flag, extensions.policies.choices()),
        "without" => with_choices(flag, extensions.tasks.optional().chain(Strategy::TECHNIQUES)),
        _ => flag,
    })
}

fn with_choices(flag: Arg, choices: impl Iterator<Item = (&'static str, &'static str)>) -> Arg {
    flag.value_parser(PossibleValuesParser::new(
        choices.map(|(name, help)| PossibleValue::new(name).help(help)),
    ))
}

/// Hides the flags that matter only to a run, except those in `shown`. Commands that send just a few requests still
/// accept them, so that one set of flags works for every command.
pub fn hide_run_flags(shown: &'static [&str]) -> impl Fn(Arg) -> Arg {
    let headings = [campaign::HEADING, safety::HEADING, gate::HEADING, cluster::HEADING, research::HEADING];
    move |flag| {
        let is_run_flag = flag.get_help_heading().is_some_and(|heading| headings.contains(&heading));
        let is_shown = shown.contains(&flag.get_id().as_str());
        flag.hide(is_run_flag && !is_shown)
    }
}
