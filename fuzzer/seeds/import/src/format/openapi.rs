//! Reads OpenAPI and Swagger descriptions, and the files that they refer to.

use std::fs::File;
use std::path::{Component, Path};

use spanfuzz_ir::{Value, credentials, yaml};
use spanfuzz_openapi::{Description, Place, ReadContext, SkippedItem};

use super::{Notes, has_key, recognise, values, without_preface};
use crate::error::Problem;
use crate::json;
use crate::source::Source;

/// The limit on the total size of the files that one description refers to.
const MAX_REFERRED: usize = 64 << 20;

/// Top-level keys that identify a description. If the keys are sorted, the version may come after the inspected
/// prefix.
const SECTIONS: [&str; 4] = ["components", "definitions", "paths", "swaggerVersion"];

pub fn recognises(head: &[u8]) -> bool {
    let text = without_preface(head);
    let is_json = text.starts_with('{');
    let is_version = |value: &str| value.trim_start_matches([' ', '"', '\'']).starts_with(['1', '2', '3']);
    let in_yaml = |key: &'static str| {
        let lines = text.lines().map(|line| line.trim_start_matches(['"', '\'']));
        lines.filter_map(move |line| {
            line.strip_prefix(key)?.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')
        })
    };
    let declares = |key| {
        if is_json {
            (has_key(&text, "info") || has_key(&text, "paths")) && values(&text, key).any(is_version)
        } else {
            in_yaml(key).any(is_version)
        }
    };
    let has_section = |key| if is_json { has_key(&text, key) } else { in_yaml(key).next().is_some() };
    if declares("openapi") || declares("swagger") {
        // A `.http` file may post a description, and a description may quote a curl command.
        is_json || text.lines().next().and_then(recognise).is_none()
    } else {
        SECTIONS.into_iter().any(has_section) && recognise(&text).is_none()
    }
}

/// Reads a description. References to other files are followed only if it has a `path`.
pub fn read(
    name: &str,
    path: Option<&Path>,
    source: &mut Source,
    notes: &mut Notes,
) -> Result<Description, Problem> {
    let folder = path.and_then(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()));
    let mut room = MAX_REFERRED;
    let open = &mut |relative: &Path| {
        let folder = folder.as_ref().ok_or("the description is not a file")?;
        referred(folder, relative, &mut room).map_err(|Problem { place, cause, .. }| {
            place.map(|place| format!("{place}: ")).unwrap_or_default() + &cause
        })
    };
    let context = ReadContext { open, is_credential };
    let mut description = spanfuzz_openapi::read(parse(&source.text()?)?, context).map_err(problem)?;
    for SkippedItem { place, why } in description.skipped.drain(..) {
        notes.skip(format!("{name}, {place}"), why);
    }
    Ok(description)
}

/// Reads a referenced file, which must be in the description's folder or in a sibling folder. `room` is the number of
/// bytes that may still be read.
fn referred(folder: &Path, relative: &Path, room: &mut usize) -> Result<Value, Problem> {
    let above = folder.parent().filter(|above| above.parent().is_some()).unwrap_or(folder);
    let is_near = |path: &Path| {
        let is_shown = |part: Component| !part.as_os_str().as_encoded_bytes().starts_with(b".");
        let within = path.strip_prefix(folder).or(path.strip_prefix(above));
        let is_directly_above = above != folder && path.parent() == Some(above);
        !is_directly_above && within.is_ok_and(|it| it.components().all(is_shown))
    };
    let is_document =
        |path: &Path| path.extension().is_some_and(|it| it == "json" || it == "yaml" || it == "yml");
    let path = folder.join(relative).canonicalize()?;
    if !is_near(&path) || !is_document(&path) || !path.is_file() {
        return Err(Problem::new(
            "it is not a JSON or YAML file in the description's folder or a sibling folder",
        ));
    }
    let text = Source::open(File::open(path)?)?.0.text()?;
    let too_much = || {
        Problem::new(format!("the referenced files exceed the limit of {} MiB in total", MAX_REFERRED >> 20))
    };
    *room = room.checked_sub(text.len()).ok_or_else(too_much)?;
    parse(&text)
}

/// Parses JSON or YAML. Text that starts with a brace may be either, but the JSON error is more likely to help.
fn parse(text: &str) -> Result<Value, Problem> {
    if without_preface(&text.as_bytes()[..text.len().min(4096)]).starts_with('{') {
        json::parse(text.as_bytes(), 1).or_else(|problem| yaml::parse(text).or(Err(problem)))
    } else {
        yaml::parse(text).map_err(problem)
    }
}

fn problem(error: yaml::Error) -> Problem {
    let cause = error.why.replace(char::is_control, " ");
    Problem { place: error.line.map(|line| format!("line {line}")), ..Problem::new(cause) }
}

fn is_credential(place: Place, name: &[u8]) -> bool {
    match place {
        Place::Header => credentials::is_secret_header(name),
        Place::Cookie => credentials::is_secret_cookie(name),
        Place::Path | Place::Query | Place::Body => credentials::is_secret_field(name),
    }
}
