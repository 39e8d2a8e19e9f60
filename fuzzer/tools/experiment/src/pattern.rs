//! The regular expressions of a plan, which pick faults and counts out of what a program prints.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(String, Regex);

impl Pattern {
    /// What each match names: its first group, or all of it.
    pub fn names<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (String, usize)> + 'a {
        self.1.captures_iter(text).filter_map(|groups| {
            let whole = groups.get_group(0)?;
            let name = &text[groups.get_group(1).unwrap_or(whole).range()];
            Some((String::from_utf8_lossy(name).into(), whole.end))
        })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A log is bytes, in no certain encoding.
        let bytes = syntax::Config::new().unicode(false).utf8(false);
        match Regex::builder().syntax(bytes).build(&text) {
            Ok(regex) => Ok(Self(text, regex)),
            Err(error) => Err(error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string)),
        }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0
    }
}
