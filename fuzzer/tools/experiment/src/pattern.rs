//! The regular expressions of a plan, which extract faults and counts from a program's output.

use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    source: String,
    regex: Regex,
}

pub struct Match {
    /// The first capture group, or the whole match if there is none.
    pub text: String,
    /// Where the whole match ends.
    pub end: usize,
}

impl Pattern {
    pub fn matches<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Match> + 'a {
        self.regex.captures_iter(text).filter_map(|groups| {
            let whole = groups.get_group(0)?;
            let group = &text[groups.get_group(1).unwrap_or(whole).range()];
            Some(Match { text: String::from_utf8_lossy(group).into(), end: whole.end })
        })
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A log may be in any encoding, so it is matched as bytes.
        let bytes = syntax::Config::new().unicode(false).utf8(false);
        match Regex::builder().syntax(bytes).build(&text) {
            Ok(regex) => Ok(Self { source: text, regex }),
            Err(error) => Err(error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string)),
        }
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}
