//! Reads curl commands, whether copied from a browser or Postman, or written in scripts and notes.

mod command;
mod shell;

use super::template::Template;
use super::{Format, Sink};
use crate::error::Problem;
use crate::source::Source;

pub const FORMAT: Format = Format { recognises, read };

/// The limit on unclosed quotes, each of which costs a scan to the end of the file.
const MAX_UNCLOSED: usize = 100;

fn recognises(head: &str) -> bool {
    head.lines().any(starts_command)
}

pub fn starts_command(line: &str) -> bool {
    arguments_at(line).is_some()
}

/// Returns the offset of curl's arguments if the line runs curl. The command may be alone, inside `$(…)`, or follow a
/// prompt, a pipe, variable assignments or the `--` of `kubectl exec`.
fn arguments_at(line: &str) -> Option<usize> {
    let start = line.as_bytes().windows(4).take(200).position(|word| word.eq_ignore_ascii_case(b"curl"))?;
    let (before, after) = (line[..start].trim(), &line[start + 4..]);
    let after = after.strip_prefix(".exe").unwrap_or(after);
    let is_command_position = before.is_empty()
        || before.ends_with(['$', '>', '%', '|', '(', '`', '&', ';', '❯'])
        || ["bin/", " --"].iter().any(|end| before.ends_with(end))
        || (line[..start].ends_with(' ') && before.split(' ').all(is_plain_assignment))
        || matches!(before, "sudo" | "time" | "exec" | "if" | "do" | "then" | "call");
    let is_comment = before.starts_with('#') || before.starts_with("//");
    let first = after.split_whitespace().next()?;
    let is_argument =
        first.contains(['-', '/', '"', '\'', '$', '.', ':', '\\', '^', '`']) || after.contains(" -");
    (is_command_position && !is_comment && after.starts_with(char::is_whitespace) && is_argument)
        .then(|| line.len() - after.len())
}

fn read(source: &mut Source, sink: &mut Sink) -> Result<(), Problem> {
    let mut template = Template::new(sink.environment);
    read_commands(&source.text()?, 1, &mut template, sink);
    template.finish(sink)
}

/// Reads the curl commands and variable assignments in a text that starts on line `number`. Other lines are ignored.
pub fn read_commands(mut text: &str, mut number: usize, template: &mut Template, sink: &mut Sink) {
    let mut unclosed = 0;
    while !text.is_empty() {
        // Many commands may share one long line, so only look at its start to avoid quadratic time.
        let start = &text[..text.floor_char_boundary(4096)];
        let line = start.split('\n').next().unwrap_or_default();
        let rest = if let Some(at) = arguments_at(line) {
            let (words, rest) = shell::split(&text[at..], template);
            unclosed += usize::from(words.is_none());
            if unclosed > MAX_UNCLOSED {
                return template
                    .add(format!("line {number} and after"), Err("too many quotes are never closed".into()));
            }
            let exchanges = match words {
                Some(words) => command::exchanges(&words, template, sink),
                None => vec![Err("a quote is never closed".into())],
            };
            for exchange in exchanges {
                template.add(format!("line {number}"), exchange);
            }
            rest
        } else {
            if let Some((name, value)) = assignment(line)
                && let Some(words) = shell::split(value, template).0
            {
                template.assign(name, &String::from_utf8_lossy(words.first().map_or(&[], |word| word)));
            }
            text.split_once('\n').map_or("", |(_, rest)| rest)
        };
        number += text[..text.len() - rest.len()].matches('\n').count();
        text = rest;
    }
}

fn is_plain_assignment(word: &str) -> bool {
    assignment(word).is_some_and(|(_, value)| !value.contains(['"', '\'']))
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    (!name.is_empty() && name.bytes().all(shell::is_name_byte)).then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_may_follow_variables_or_a_wrapper() {
        for lead in ["", "$ ", "NO_PROXY=* LANG=C ", "kubectl exec web -- "] {
            assert!(starts_command(&format!("{lead}curl -s http://shop.test/")), "{lead}");
        }
        for lead in ["# ", "TOOL=", "HINT=\"try ", "Then run "] {
            assert!(!starts_command(&format!("{lead}curl -s http://shop.test/")), "{lead}");
        }
    }
}
