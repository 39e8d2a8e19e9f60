//! The `spanfuzz replay` command that a run prints. It must work when it is pasted into the same shell, and it never
//! contains the value of a credential.

use std::path::Path;

use spanfuzz_observation::{Finding, FindingKind};

use crate::settings::{Flags, Settings};
use crate::sources;
use crate::terminal::quoted;

/// The flags that decide how a request is sent or judged. Settings from a file are found again through `--config`.
const CARRIED: [&str; 14] = [
    "config",
    "url",
    "agent",
    "agent_ca",
    "black_box",
    "ca",
    "insecure",
    "base_path",
    "timeout",
    "trace_timeout",
    "linger",
    "include",
    "exclude",
    "read_only",
];

/// A shorter value may equal that of an unrelated environment variable by chance.
const MIN_SECRET_LENGTH: usize = 4;

/// `folder` is the finding's folder, already quoted.
pub fn replay_command(folder: &str, finding: &Finding, flags: &Flags, settings: &Settings) -> String {
    let environment: Vec<Variable> = std::env::vars_os()
        .filter_map(|(name, value)| {
            Some(Variable { name: name.into_string().ok()?, value: value.into_string().ok()? })
        })
        .collect();
    let mut words = vec![format!("spanfuzz replay {folder}")];
    for id in CARRIED {
        words.extend(flags.given(id).iter().map(|value| flag(id, value)));
    }
    if finding.kind == FindingKind::Schema {
        for source in flags.given("seeds") {
            // The query of a URL may hold a secret.
            if sources::as_url(Path::new(&source)).is_some() && source.contains(['?', '@']) {
                words.push(format!("--seeds {}", by_variable(&source, "DESCRIPTION_URL", &environment)));
            } else {
                words.push(flag("seeds", &source));
            }
        }
    }
    words.extend(secret_flags(flags, &environment));
    if finding.needs_disposable.unwrap_or(settings.safety.disposable) {
        words.push("--disposable".into());
    }
    words.join(" ")
}

struct Variable {
    name: String,
    value: String,
}

fn flag(id: &str, value: &str) -> String {
    let name = id.replace('_', "-");
    match id {
        "black_box" | "insecure" | "read_only" => format!("--{name}"),
        _ if value.starts_with('-') => format!("--{name}={}", quoted(value)),
        _ => format!("--{name} {}", quoted(value)),
    }
}

fn secret_flags(flags: &Flags, environment: &[Variable]) -> Vec<String> {
    let mut words = Vec::new();
    for (id, separator) in [("header", ':'), ("pin", '=')] {
        for given in flags.given(id) {
            let Some((name, value)) = given.split_once(separator) else {
                words.push(flag(id, &given));
                continue;
            };
            let value = by_variable(value.trim(), name.trim(), environment);
            words.push(format!("--{id} {}{value}", quoted(&format!("{name}{separator}"))));
        }
    }
    for token in flags.given("token") {
        words.push(format!("--token {}", by_variable(&token, "token", environment)));
    }
    words
}

/// Returns shell text that expands to a secret. It names the environment variable that holds the secret, if there is
/// one. Otherwise the shell asks the user to set a variable that is named after the `purpose`.
fn by_variable(secret: &str, purpose: &str, environment: &[Variable]) -> String {
    // The scheme in `Bearer TOKEN` is not secret.
    let credential = match secret.split_once(' ') {
        Some((scheme, rest)) if scheme.chars().all(|letter| letter.is_ascii_alphabetic()) => rest,
        _ => secret,
    };
    let is_name_part = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    for Variable { name, value } in environment {
        let is_usable = value.len() >= MIN_SECRET_LENGTH && name != "_" && name.chars().all(is_name_part);
        if is_usable && (value == secret || value == credential) {
            return format!("\"{}${name}\"", &secret[..secret.len() - value.len()]);
        }
    }
    let name = purpose.to_ascii_uppercase().replace(|letter| !is_name_part(letter), "_");
    format!("\"${{SECRET_{name}:?set it to the value that the run had}}\"")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Extensions;

    #[test]
    fn a_credential_is_named_by_its_variable_and_never_by_its_value() {
        let words = [
            "--header=Authorization: Bearer tok-123",
            "--header=X-Key: hunter2",
            "--pin=tenant",
            "--pin=sig=tok-123",
            "--token=sesame",
        ];
        let flags = Flags::parse(&words.map(String::from), &Extensions::default()).unwrap();
        let environment = [Variable { name: "TOKEN".into(), value: "tok-123".into() }];
        assert_eq!(
            secret_flags(&flags, &environment),
            [
                r#"--header Authorization:"Bearer $TOKEN""#,
                r#"--header X-Key:"${SECRET_X_KEY:?set it to the value that the run had}""#,
                "--pin tenant",
                r#"--pin 'sig='"$TOKEN""#,
                r#"--token "${SECRET_TOKEN:?set it to the value that the run had}""#,
            ]
        );
    }
}
