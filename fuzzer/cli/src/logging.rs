//! The debug log that `--verbose` and `SPANFUZZ_LOG` write to standard error.
//!
//! Every field of every event is redacted and escaped here, whichever crate logged it. Forked clients inherit the
//! subscriber.

use std::env::{self, VarError};
use std::error::Error;
use std::fmt::{self, Debug};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use spanfuzz_observation::text::one_line;
use tracing::Level;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::layer::SubscriberExt;

use crate::secrets;

const VARIABLE: &str = "SPANFUZZ_LOG";

/// `Targets` matches by prefix, so this selects all of our crates.
const OWN_CRATES: &str = "spanfuzz";

/// Installs the subscriber, if the flag or the variable asks for a log.
pub fn start(verbose: bool) -> Result<(), Box<dyn Error>> {
    let directives = match env::var(VARIABLE) {
        Ok(directives) => directives,
        Err(VarError::NotPresent) => String::new(),
        Err(error) => return Err(format!("invalid {VARIABLE}: {error}").into()),
    };
    if !verbose && directives.is_empty() {
        return Ok(());
    }
    // `Stderr` has a lock, which another thread could hold at the moment when a client is forked. A file has none.
    let stderr = Arc::new(File::from(std::io::stderr().as_fd().try_clone_to_owned()?));
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_ansi(false)
        .with_timer(Prefix(Instant::now()))
        .fmt_fields(debug_fn(write_field).delimited(" "));
    let subscriber = tracing_subscriber::registry().with(filter(verbose, &directives)?).with(layer);
    Ok(tracing::subscriber::set_global_default(subscriber)?)
}

pub fn is_on() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// `--verbose` turns on only our own crates, because a library's events may print whole requests.
fn filter(verbose: bool, directives: &str) -> Result<Targets, String> {
    let mut targets = Targets::new();
    if !directives.is_empty() {
        targets = directives.parse().map_err(|error| {
            format!(
                "invalid {VARIABLE} `{directives}`: {error}\n\
                 Give a level, or a list such as spanfuzz=debug,spanfuzz_engine=trace."
            )
        })?;
    }
    if verbose && !targets.would_enable(OWN_CRATES, &Level::DEBUG) {
        targets = targets.with_target(OWN_CRATES, Level::DEBUG);
    }
    Ok(targets)
}

/// Starts each line with the seconds since the start, and with the process ID that tells clients apart.
struct Prefix(Instant);

impl FormatTime for Prefix {
    fn format_time(&self, line: &mut Writer) -> fmt::Result {
        write!(line, "{:8.3}s [{}]", self.0.elapsed().as_secs_f64(), std::process::id())
    }
}

fn write_field(line: &mut Writer, field: &Field, value: &dyn Debug) -> fmt::Result {
    let text = match field.name() {
        "message" => format!("{value:?}"),
        name => format!("{name}={value:?}"),
    };
    line.write_str(&redact(&text))
}

/// Masks whatever may be a secret, and escapes control characters and line breaks.
fn redact(text: &str) -> String {
    one_line(&secrets::mask_log_line(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verbose_turns_on_only_our_own_crates() {
        let targets = filter(true, "").unwrap();
        assert!(targets.would_enable("spanfuzz_engine::round", &Level::DEBUG));
        assert!(!targets.would_enable("spanfuzz_engine::round", &Level::TRACE));
        assert!(!targets.would_enable("h2::codec", &Level::ERROR));
    }

    #[test]
    fn the_variable_refines_verbose() {
        let targets = filter(true, "spanfuzz_engine=trace,spanfuzz_safety=off").unwrap();
        assert!(targets.would_enable("spanfuzz_engine", &Level::TRACE));
        assert!(targets.would_enable("spanfuzz_executor", &Level::DEBUG));
        assert!(!targets.would_enable("spanfuzz_safety", &Level::DEBUG));
        assert!(filter(true, "trace").unwrap().would_enable("spanfuzz_engine", &Level::TRACE));
        let error = filter(false, "spanfuzz=loud").unwrap_err();
        assert!(error.starts_with("invalid SPANFUZZ_LOG `spanfuzz=loud`"), "{error}");
    }

    #[test]
    fn credentials_are_masked() {
        secrets::hide(b"open \"sesame\"");
        for (text, redacted) in [
            (r#"said open "sesame" twice"#, "said *** twice"),
            (r#"body="open \"sesame\"""#, r#"body="***""#),
            ("header was Bearer abc1, rejected", "header was Bearer ***, rejected"),
            ("server=nats://ada:pw@127.0.0.1", "server=nats://***@127.0.0.1"),
            ("url=/a?page=2&api_key=abc&b=1", "url=/a?page=2&api_key=***&b=1"),
            (r#"body={"password":"a b","n":1}"#, r#"body={"password":"***","n":1}"#),
            (r#"body="{\"password\":\"a b\"}""#, r#"body="{\"password\":\"***\"}""#),
            (r#"{"cookie": "a=b; c=d"}"#, r#"{"cookie": "***"}"#),
            ("got issued-8b3e6d20aa41 back", "got *** back"),
            ("got eyJhbGciOiJ9.eyJzdWIi.c2ln back", "got *** back"),
        ] {
            assert_eq!(redact(text), redacted);
        }
    }

    #[test]
    fn an_event_stays_on_one_line_and_cannot_control_the_terminal() {
        assert_eq!(redact("a\x1b[2J\r\nb\u{9b}"), r"a\u{1b}[2J\r\nb\u{9b}");
    }

    #[test]
    fn ordinary_fields_are_left_alone() {
        for text in
            ["operation=GRPC /specimen.v1.Library/AddBook", "new_edges=12", "reason: the key was not found"]
        {
            assert_eq!(redact(text), text);
        }
    }
}
