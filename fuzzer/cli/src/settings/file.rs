//! Reads `spanfuzz.toml`. Its top-level keys are checked by the flags' definitions, and its tables by serde.

use std::any::TypeId;
use std::collections::HashMap;
use std::error::Error;
use std::ffi::OsString;
use std::num::{ParseFloatError, ParseIntError};
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, Command, Id};
use serde::Deserialize;
use spanfuzz_api::Corrections;
use spanfuzz_oracle::{Consistency, ErrorCode, Silence};
use spanfuzz_session::{Auth, Rule};
use spanfuzz_transport::Tls;
use toml::de::{DeTable, DeValue, Deserializer, ValueDeserializer};
use toml::{Spanned, Value};

use super::word;
use crate::failure::Failure;
use crate::files::{TomlError, read_toml};
use crate::sources::as_url;

pub const DEFAULT_PATH: &str = "spanfuzz.toml";

#[derive(Default)]
pub struct ConfigFile {
    /// The keys, as the command-line words that would set the same values.
    words: HashMap<Id, Vec<OsString>>,
    pub tables: Tables,
}

/// The settings that exist only in the file, because they have too much structure for a flag.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Tables {
    pub api: Corrections,
    pub auth: Auth,
    pub consistency: Vec<Consistency>,
    pub error_codes: Vec<ErrorCode>,
    pub rules: Vec<Rule>,
    pub silence: Vec<Silence>,
    pub tls: Tls,
    /// The file's folder, which the paths in `auth` and `rules` are relative to.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl ConfigFile {
    /// Reads the given file, or the default one if it exists.
    pub fn read(given: Option<&Path>, command: &mut Command) -> Result<Self, Failure> {
        let path = given.unwrap_or(Path::new(DEFAULT_PATH));
        if given.is_none() && !path.exists() {
            return Ok(Self::default());
        }
        read_toml(path, |text| Self::parse(text, path.parent().unwrap_or(Path::new("")), command))
    }

    pub fn words(&self, flag: &Arg) -> &[OsString] {
        self.words.get(flag.get_id()).map_or(&[], Vec::as_slice)
    }

    fn parse(text: &str, folder: &Path, command: &mut Command) -> Result<Self, TomlError> {
        let mut document = DeTable::parse(text)?;
        let flags: Vec<Arg> =
            command.get_arguments().filter(|flag| flag.get_id() != "config").cloned().collect();
        let mut words = HashMap::new();
        for flag in &flags {
            if let Some(value) = document.get_mut().remove(key_of(flag)) {
                words.insert(flag.get_id().clone(), key_to_words(flag, value, folder, command)?);
            }
        }

        let other_keys: Vec<_> = document.get_ref().keys().cloned().collect();
        let mut tables =
            Tables::deserialize(Deserializer::from(document)).map_err(|error| {
                match other_keys.iter().find(|key| Some(key.span()) == error.span()) {
                    Some(key) => explain_unknown_key(error.into(), key.get_ref(), &flags),
                    None => error.into(),
                }
            })?;
        for path in [&mut tables.tls.ca, &mut tables.tls.cert, &mut tables.tls.key].into_iter().flatten() {
            *path = folder.join(&path);
        }
        tables.folder = folder.into();
        Ok(Self { words, tables })
    }
}

fn key_of(flag: &Arg) -> &str {
    flag.get_long().unwrap_or_default()
}

/// Converts one key, and checks each of its values now, while their places in the file are known.
fn key_to_words(
    flag: &Arg,
    value: Spanned<DeValue>,
    folder: &Path,
    command: &mut Command,
) -> Result<Vec<OsString>, TomlError> {
    // A key that takes a list also takes a single item.
    let items = match (value.get_ref(), flag.get_action()) {
        (DeValue::Array(items), ArgAction::Append) => items.to_vec(),
        _ => vec![value],
    };
    let key = key_of(flag);
    let value_type = flag.get_value_parser().type_id();
    let is_path = value_type == TypeId::of::<PathBuf>();
    let is_text = is_path || value_type == TypeId::of::<String>();
    let is_switch = !flag.get_action().takes_values();

    let mut words = Vec::new();
    for item in items {
        let offset = item.span().start;
        let wrong_type = |expected| TomlError {
            offset,
            message: format!("invalid type for `{key}`: expected {expected}"),
        };
        let value: OsString = match Value::deserialize(ValueDeserializer::from(item))? {
            Value::Boolean(false) if is_switch => continue,
            Value::Boolean(true) if is_switch => OsString::new(),
            _ if is_switch => return Err(wrong_type("true or false")),
            Value::String(text) if is_path => resolve(Path::new(&text), folder).into(),
            Value::String(text) => text.into(),
            Value::Array(_) | Value::Table(_) => return Err(wrong_type("a single value")),
            // TOML would change unquoted text such as 1.10 or 1e3.
            _ if is_text => return Err(wrong_type("text in quotes")),
            other => other.to_string().into(),
        };
        let word = word(flag, &value);
        if let Err(error) = command.try_get_matches_from_mut([&word]) {
            let message = format!("invalid value `{}` for `{key}`: {}", value.display(), cause(&error));
            return Err(TomlError { offset, message });
        }
        words.push(word);
    }
    Ok(words)
}

/// Resolves a path against the file's folder. A URL, and `-` for standard input, are left as they are.
fn resolve(path: &Path, folder: &Path) -> PathBuf {
    if path == "-" || as_url(path).is_some() { path.into() } else { folder.join(path) }
}

/// Says why clap rejected a value.
fn cause(error: &clap::Error) -> String {
    match (error.source(), error.get(ContextKind::ValidValue)) {
        (Some(source), _) if source.is::<ParseIntError>() => format!("expected a whole number ({source})"),
        (Some(source), _) if source.is::<ParseFloatError>() => "expected a number, such as 20 or 0.5".into(),
        (Some(source), _) => source.to_string(),
        (None, Some(ContextValue::Strings(names))) if !names.is_empty() => {
            format!("expected one of {}", names.join(", "))
        }
        (None, _) => "expected a value".into(),
    }
}

/// Serde knows only the tables, so this adds the flags to its list of valid keys.
fn explain_unknown_key(mut error: TomlError, key: &str, flags: &[Arg]) -> TomlError {
    if let Some((problem, tables)) = error.message.split_once(", expected one of ") {
        let keys: Vec<String> = flags.iter().map(|flag| format!("`{}`", key_of(flag))).collect();
        let keys = format!("{}, {tables}", keys.join(", "));
        let hyphenated = format!("`{}`", key.replace('_', "-"));
        error.message = if keys.contains(&hyphenated) {
            format!("{problem}\nWrite it with hyphens: {hyphenated}.")
        } else {
            format!("{problem}\nThe keys are {keys}")
        };
    }
    error
}
