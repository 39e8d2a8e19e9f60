//! The user's rules, which run before and after a step in the order in which they are written.

mod dynamic;
mod functions;
mod script;
mod stopwatch;

use std::cell::LazyCell;
use std::path::Path;
use std::rc::Rc;

use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Codec, Pattern, Step, Value};

use self::script::{Interpreter, Script};
use crate::place::Place;
use crate::secrets::Secrets;
use crate::template::Template;
use crate::{Config, Error};

pub struct Rules(Vec<Rule>);

struct Rule {
    operations: Option<Pattern>,
    skip: bool,
    set: Vec<(Place, Setting)>,
    save: Vec<(String, Place)>,
    before: Option<Script>,
    after: Option<Script>,
}

enum Setting {
    Constant(Value),
    Template(Template),
}

impl Rules {
    pub fn new(config: &Config, secrets: &Rc<Secrets>) -> Result<Self, Error> {
        let interpreter = LazyCell::new(|| Rc::new(Interpreter::new(secrets)));
        let rules = (1..).zip(&config.rules).map(|(number, rule)| {
            let name = format!("rule {number}");
            let script = |key: &str, inline: &Option<String>, file: Option<&Path>| {
                let source =
                    load_script(&format!("`{key}` of {name}"), inline.as_deref(), file, &config.folder)?;
                source
                    .map(|(place, text)| Script::new(Rc::clone(&interpreter), place, &text, key == "after"))
                    .transpose()
            };
            let operations = rule.operation.as_deref().map(Pattern::parse).transpose();
            let operations =
                operations.map_err(|error| Error::config(format!("`operation` of {name}"), error))?;
            let mut set = Vec::new();
            for (key, value) in &rule.set {
                parse_setting(key, value, &name, secrets, &mut set)?;
            }
            let save = rule.save.iter().map(|(key, place)| Ok((key.clone(), response_place(place, &name)?)));
            Ok(Rule {
                operations,
                skip: rule.skip,
                set,
                save: save.collect::<Result<_, Error>>()?,
                before: script("before", &rule.before, rule.before_file.as_deref())?,
                after: script("after", &rule.after, rule.after_file.as_deref())?,
            })
        });
        rules.collect::<Result<_, Error>>().map(Self)
    }

    pub fn before(&self, saved: &mut rhai::Map, step: &Step, request: &mut Request) -> Result<(), Error> {
        for rule in self.matching(step) {
            if rule.skip {
                return Err(Error::Skipped);
            }
            for (place, setting) in &rule.set {
                let value = match setting {
                    Setting::Constant(value) => Some(value.clone()),
                    Setting::Template(template) => template.fill(|name| dynamic::to_value(saved.get(name)?)),
                };
                if let Some(value) = value {
                    place.write(request, &value);
                }
            }
            if let Some(script) = &rule.before {
                script.before(saved, step, request)?;
            }
        }
        Ok(())
    }

    pub fn after(
        &self,
        saved: &mut rhai::Map,
        step: &Step,
        request: &Request,
        response: &Response,
    ) -> Result<(), Error> {
        for rule in self.matching(step) {
            for (name, place) in &rule.save {
                if let Some(value) = place.read(response) {
                    saved.insert(name.into(), dynamic::from_value(&value));
                }
            }
            if let Some(script) = &rule.after {
                script.after(saved, step, request, response)?;
            }
        }
        Ok(())
    }

    fn matching(&self, step: &Step) -> impl Iterator<Item = &Rule> {
        self.0.iter().filter(|rule| {
            rule.operations.as_ref().is_none_or(|pattern| pattern.matches_name(&step.operation))
        })
    }
}

/// Returns the name of a script for use in errors, and its text.
fn load_script(
    place: &str,
    inline: Option<&str>,
    file: Option<&Path>,
    folder: &Path,
) -> Result<Option<(String, String)>, Error> {
    match (inline, file.map(|file| folder.join(file))) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => {
            Err(Error::config(place, "the script is given both inline and as a file\nRemove one of them."))
        }
        (Some(text), None) => Ok(Some((place.into(), text.into()))),
        (None, Some(path)) => {
            let text = spanfuzz_files::read_text(&path)
                .map_err(|error| Error::config(place, format!("cannot read {}: {error}", path.display())))?;
            Ok(Some((path.display().to_string(), text)))
        }
    }
}

/// Parses one entry of `set`. TOML turns a dotted key into nested tables, so this turns the tables back into a dotted
/// key.
fn parse_setting(
    key: &str,
    value: &serde_json::Value,
    rule: &str,
    secrets: &Secrets,
    out: &mut Vec<(Place, Setting)>,
) -> Result<(), Error> {
    if let Some(table) = value.as_object().filter(|table| !table.is_empty()) {
        for (inner, value) in table {
            parse_setting(&format!("{key}.{inner}"), value, rule, secrets, out)?;
        }
        return Ok(());
    }
    let name = format!("`set.{key}` of {rule}");
    let place = Place::parse(key).ok_or_else(|| {
        Error::config(&name, "invalid place: expected header.NAME, cookie.NAME, query.NAME or body.KEY")
    })?;
    if let Some(why) = place.why_unwritable() {
        return Err(Error::config(name, why));
    }
    let setting = match value.as_str() {
        Some(text) => {
            let template = Template::new(text, &name)?;
            for value in template.environment() {
                secrets.add_header(value.as_bytes());
                secrets.add_name(key.rsplit('.').next().unwrap_or(key).as_bytes(), value.as_bytes());
            }
            template.fill(|_| None).map_or(Setting::Template(template), Setting::Constant)
        }
        None => Setting::Constant(Codec::Json.decode(value.to_string().as_bytes()).unwrap_or_default()),
    };
    out.push((place, setting));
    Ok(())
}

fn response_place(text: &str, rule: &str) -> Result<Place, Error> {
    Place::parse(text).filter(|place| !matches!(place, Place::Query(_))).ok_or_else(|| {
        let why = format!("invalid place `{text}`: expected status, header.NAME, cookie.NAME or body.KEY");
        Error::config(format!("`save` of {rule}"), why)
    })
}
