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

/// These stand in for two characters while dotenvy reads an entry. It would expand `$NAME` from the process
/// environment, which could leak secrets into seeds. It would also reject spaces in an unquoted value, which Docker
/// Compose and REST Client accept. It has no option for either.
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
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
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
    fn read_dotenv(&mut self, path: &Path, mut text: &str, notes: &mut Notes) {
        let mut line = 1;
        while !text.is_empty() {
            let (entry, rest) = first_entry(text);
            match dotenvy::from_read_iter(entry.as_bytes()).next() {
                Some(Ok((name, value))) => {
                    self.values.insert(name, value.replace(HIDDEN_DOLLAR, "$").replace(HIDDEN_SPACE, " "));
                }
                // dotenvy's message quotes the entry, which may be a secret, so report only its line.
                Some(Err(_)) => notes.skip(format!("{}, line {line}", path.display()), INVALID_DOTENV.into()),
                None => {}
            }
            line += text[..text.len() - rest.len()].matches('\n').count();
            text = rest;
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
        let names = document.entries().iter().filter_map(|(name, _)| name.as_str());
        let names: Vec<&str> = names.filter(|name| !name.starts_with('$')).collect();
        self.chosen = self.chosen.take().or(names.first().map(ToString::to_string));
        for section in ["$shared", self.chosen.as_deref().unwrap_or_default()] {
            for (name, value) in document.get(section).entries() {
                let name = name.to_string();
                if private {
                    self.secrets.push(name.clone());
                }
                self.values.insert(name, value.string().into());
            }
        }
        names.len()
    }
}

/// Returns the first entry of a `.env` file, without its comment and prepared for dotenvy, and the text after it.
/// Given the whole file, dotenvy would let a stray quote in a value or a comment swallow the later entries.
fn first_entry(text: &str) -> (String, &str) {
    let line = text.lines().next().unwrap_or_default();
    let mut tail_start = 0;
    if let Some((name, value)) = line.split_once('=')
        && !name.contains('#')
    {
        let value_start = line.len() - value.trim_start().len();
        tail_start = value_start + quoted_length(&text[value_start..]).unwrap_or(0);
    }
    let (head, tail) = text.split_at(tail_start);
    let (tail, rest) = tail.split_once('\n').unwrap_or((tail, ""));
    let comment = tail.match_indices('#').find(|(at, _)| text[..tail_start + at].ends_with([' ', '\t']));
    let tail = tail[..comment.map_or(tail.len(), |(at, _)| at)].trim_end();
    (hide(&format!("{head}{}\n", hide(tail, ' ', HIDDEN_SPACE)), '$', HIDDEN_DOLLAR), rest)
}

/// If the text starts with a quoted string, which may span lines, returns its length with the quotes.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '\''))?;
    let mut characters = text.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Some(at + 1);
        }
        if character == '\\' && quote == '"' {
            characters.next();
        }
    }
    None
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
