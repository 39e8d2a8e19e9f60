//! Reads files that define variables: Postman environments and globals, and the `http-client.env.json` and `.env`
//! files that accompany `.http` files.

use std::collections::HashMap;
use std::path::Path;

use spanfuzz_ir::Value;

use super::{Notes, has_key, opens};
use crate::error::Problem;
use crate::json::{self, Json};
use crate::source::Source;

const INVALID_DOTENV: &str =
    "invalid entry: expected NAME=value, with quotes around a value that has quotes or backslashes";

const HIDDEN_DOLLAR: char = '\0';
const HIDDEN_SPACE: char = '\x01';

#[derive(Default)]
pub struct Environment {
    /// These override a collection's own variables.
    pub values: HashMap<String, String>,
    /// A collection's own variables override these.
    pub globals: HashMap<String, String>,
    /// The names of the variables that are declared secret.
    pub secrets: Vec<String>,
    /// The name of the environment chosen from an `http-client.env.json`.
    chosen: Option<String>,
}

pub fn is_postman(head: &str) -> bool {
    head.trim_start().starts_with('{')
        && opens(head, "values")
        && (has_key(head, "key") || has_key(head, "_postman_variable_scope"))
        && !["item", "request", "log", "method"].iter().any(|key| has_key(head, key))
}

impl Environment {
    /// Reads the file if it is an environment, and returns whether it was.
    pub fn read(
        &mut self,
        path: &Path,
        head: &str,
        source: &mut Source,
        notes: &mut Notes,
    ) -> Result<bool, Problem> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if is_postman(head) {
            self.read_postman(&json::parse(source.text()?.as_bytes(), 1)?);
        } else if name.ends_with(".env.json") {
            let document = json::parse(source.text()?.as_bytes(), 1)?;
            if self.read_named(&document, name.contains("private")) > 1 {
                let chosen = self.chosen.as_deref().unwrap_or_default();
                notes.warn(format!("{}: it has several environments; using `{chosen}`", path.display()));
            }
        } else if name.ends_with(".env") || name.starts_with(".env.") {
            self.read_dotenv(path, &source.text()?, notes);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Reads a `.env` file, without expanding `$NAME`.
    fn read_dotenv(&mut self, path: &Path, text: &str, notes: &mut Notes) {
        let input = for_dotenvy(text);
        let mut searched = 0;
        let mut line = 1;
        for entry in dotenvy::from_read_iter(input.as_bytes()) {
            match entry {
                Ok((name, value)) => {
                    self.values.insert(name, value.replace(HIDDEN_DOLLAR, "$").replace(HIDDEN_SPACE, " "));
                }
                Err(error) => {
                    // dotenvy's message quotes the entry, which may be a secret, so report only its line.
                    if let dotenvy::Error::LineParse(invalid, _) = error
                        && let Some(offset) = input[searched..].find(&invalid)
                    {
                        let end = searched + offset + invalid.len();
                        line += input[searched..searched + offset].matches('\n').count();
                        notes.skip(format!("{}, line {line}", path.display()), INVALID_DOTENV.into());
                        line += invalid.matches('\n').count();
                        searched = end;
                    }
                }
            }
        }
    }

    fn read_postman(&mut self, document: &Value) {
        let document = document.field("environment").unwrap_or(document);
        let is_global = document.get("_postman_variable_scope").string() == "globals";
        let scope = if is_global { &mut self.globals } else { &mut self.values };
        for entry in
            document.get("values").items().iter().filter(|entry| entry.get("enabled").string() != "false")
        {
            let name = entry.get("key").string().into_owned();
            if entry.get("type").string() == "secret" {
                self.secrets.push(name.clone());
            }
            scope.insert(name, entry.get("value").string().into());
        }
    }

    /// Reads the shared values and the first environment of an `http-client.env.json`. Returns the number of
    /// environments.
    fn read_named(&mut self, document: &Value, private: bool) -> usize {
        let names = document.children().filter_map(|(name, _)| name?.as_str());
        let names: Vec<&str> = names.filter(|name| !name.starts_with('$')).collect();
        self.chosen = self.chosen.take().or(names.first().map(ToString::to_string));
        for section in ["$shared", self.chosen.as_deref().unwrap_or_default()] {
            for (name, value) in document.get(section).children() {
                let name = name.map(ToString::to_string).unwrap_or_default();
                if private {
                    self.secrets.push(name.clone());
                }
                self.values.insert(name, value.string().into());
            }
        }
        names.len()
    }
}

/// Hides two characters from dotenvy, which has no options for them. The caller restores them in the values.
///
/// It would expand `$NAME` from the process environment, which could leak secrets into seeds. It would also reject
/// spaces in an unquoted value, which Docker Compose and REST Client accept.
fn for_dotenvy(text: &str) -> String {
    let mut input = String::new();
    for line in text.lines() {
        let (name, rest) = line.split_at(line.find('=').map_or(line.len(), |at| at + 1));
        let value = rest.split(" #").next().unwrap_or_default().trim();
        input.extend([name, &rest.replacen(value, &hide(value, ' ', HIDDEN_SPACE), 1), "\n"]);
    }
    hide(&input, '$', HIDDEN_DOLLAR)
}

/// Replaces each occurrence of `special` that is not escaped with a backslash.
fn hide(text: &str, special: char, replacement: char) -> String {
    let mut hidden = String::new();
    let mut is_escaped = false;
    for character in text.chars() {
        hidden.push(if character == special && !is_escaped { replacement } else { character });
        is_escaped = character == '\\' && !is_escaped;
    }
    hidden
}
