//! Files that give variables their values: Postman's environments and globals, and the
//! `http-client.env.json` and `.env` files that go with `.http` files.

use std::collections::HashMap;
use std::path::Path;

use spanfuzz_ir::Value;

use super::{Notes, has_key, opens};
use crate::error::Problem;
use crate::json::{self, Json};
use crate::source::Source;

#[derive(Default)]
pub struct Environment {
    /// These win over a collection's own variables.
    pub values: HashMap<String, String>,
    /// These lose to them.
    pub globals: HashMap<String, String>,
    /// The variables that are declared to be secret.
    pub secrets: Vec<String>,
    /// Which of the environments in an `http-client.env.json` is used.
    chosen: Option<String>,
}

pub fn is_postman(head: &str) -> bool {
    head.trim_start().starts_with('{')
        && opens(head, "values")
        && (has_key(head, "key") || has_key(head, "_postman_variable_scope"))
        && !["item", "request", "log", "method"].iter().any(|key| has_key(head, key))
}

impl Environment {
    /// Takes in a file if it is an environment, and says whether it was.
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
                notes.warn(format!("{}: of its environments, `{chosen}` is used", path.display()));
            }
        } else if name.ends_with(".env") || name.starts_with(".env.") {
            let text = source.text()?;
            for (name, value) in text.lines().filter_map(|line| line.split_once('=')) {
                let name = name.trim().trim_start_matches("export ");
                self.values.insert(name.into(), value.trim().trim_matches(['"', '\'']).into());
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn read_postman(&mut self, document: &Value) {
        let document = document.field("environment").unwrap_or(document);
        let is_global = document.get("_postman_variable_scope").string() == "globals";
        let scope = if is_global { &mut self.globals } else { &mut self.values };
        for entry in
            document.get("values").items().iter().filter(|entry| entry.get("enabled").string() != "false")
        {
            let name = entry.get("key").string().into_owned();
            self.secrets.extend((entry.get("type").string() == "secret").then(|| name.clone()));
            scope.insert(name, entry.get("value").string().into());
        }
    }

    /// Takes the shared values and those of the first environment. Gives the number of environments.
    fn read_named(&mut self, document: &Value, private: bool) -> usize {
        let names = document.children().filter_map(|(name, _)| name?.as_str());
        let names: Vec<&str> = names.filter(|name| !name.starts_with('$')).collect();
        self.chosen = self.chosen.take().or(names.first().map(ToString::to_string));
        for section in ["$shared", self.chosen.as_deref().unwrap_or_default()] {
            for (name, value) in document.get(section).children() {
                let name = name.map(ToString::to_string).unwrap_or_default();
                self.secrets.extend(private.then(|| name.clone()));
                self.values.insert(name, value.string().into());
            }
        }
        names.len()
    }
}
