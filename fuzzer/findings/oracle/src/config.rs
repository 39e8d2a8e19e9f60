//! The oracles' settings in `spanfuzz.toml`, before they are compiled.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use spanfuzz_ir::Pattern;
use spanfuzz_observation::Severity;

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// A response that takes longer is a fault.
    pub max_response_time: Option<Duration>,
    pub error_codes: Vec<ErrorCode>,
    pub silence: Vec<Silence>,
    pub consistency: Vec<Consistency>,
}

/// An `[[error-codes]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ErrorCode {
    pub(crate) path: String,
    #[serde(default)]
    pub(crate) values: Vec<Scalar>,
    #[serde(default)]
    pub(crate) except: Vec<Scalar>,
    pub(crate) service: Option<String>,
    pub(crate) operation: Option<String>,
    pub(crate) severity: Option<Severity>,
}

/// A `[[silence]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Silence {
    pub(crate) id: Option<String>,
    pub(crate) kind: Option<String>,
    pub(crate) service: Option<String>,
    pub(crate) operation: Option<String>,
    pub(crate) message: Option<String>,
    pub(crate) location: Option<String>,
}

/// A `[[consistency]]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consistency {
    pub(crate) name: String,
    pub(crate) each: BTreeMap<String, Records>,
    #[serde(default)]
    pub(crate) with: BTreeMap<String, Records>,
    #[serde(default)]
    pub(crate) all: BTreeMap<String, Records>,
    #[serde(default)]
    pub(crate) within: Within,
    pub(crate) join: Option<Conditions>,
    pub(crate) when: Option<Conditions>,
    pub(crate) check: Conditions,
    pub(crate) severity: Option<Severity>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected text, a number, true or false")]
pub(crate) enum Scalar {
    Bool(bool),
    Integer(i64),
    Real(f64),
    Text(String),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected an operation such as "GET /items/*", or { service = "…", operation = "…" }"#
)]
pub(crate) enum Records {
    Anywhere(String),
    In { service: Option<String>, operation: String },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Within {
    Step,
    #[default]
    Sequence,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = r#"expected a comparison such as "item.response.count >= 0", or a list of them"#
)]
pub(crate) enum Conditions {
    One(String),
    All(Vec<String>),
}

impl Scalar {
    pub(crate) fn text(&self) -> String {
        match self {
            Self::Bool(truth) => truth.to_string(),
            Self::Integer(integer) => integer.to_string(),
            Self::Real(real) => real.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}

impl Conditions {
    pub(crate) fn texts(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::All(texts) => texts,
        }
    }
}

/// An invalid rule.
#[derive(Debug, thiserror::Error)]
#[error("in {rule}: {why}")]
pub struct Error {
    pub(crate) rule: String,
    /// The cause, then the fix on a line of its own.
    pub(crate) why: String,
}

/// Compiles each table of an array. An error names the table by its number.
pub(crate) fn compile<T, R>(
    name: &str,
    tables: &[T],
    compile: impl Fn(&T) -> Result<R, String>,
) -> Result<Vec<R>, Error> {
    let error = |number, why| Error { rule: format!("[[{name}]] number {number}"), why };
    (1..).zip(tables).map(|(number, table)| compile(table).map_err(|why| error(number, why))).collect()
}

pub(crate) fn operation_pattern(text: &str) -> Result<Pattern, String> {
    Pattern::parse(text).map_err(|error| format!("invalid pattern `{text}`: {error}"))
}
